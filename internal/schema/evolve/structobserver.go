package evolve

import (
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// StructObserver resolves the keys of the structs in one stored column to their members.
type StructObserver struct {
	Column       *schema.StoredColumn
	observer     *Observer
	membersByKey map[string]*Member
	// firstMember and Member.nextMember record the last key order, which the next struct usually repeats.
	firstMember          *Member
	structCount          int
	nesting, objectDepth int
	// value is the current member of ForEachMember. A local variable would be allocated for each struct.
	value flatten.Value
}

// Member is a key of a struct.
type Member struct {
	// Name is the member's field name.
	Name string
	// Observer is nil if the member exceeds max_columns.
	Observer *FieldObserver
	// State belongs to the caller of ForEachMember.
	State any

	keyPrefix  rawbson.KeyPrefix
	nextMember *Member
	// lastStruct is the number of the last struct that had the key. duplicate is the key's next occurrence in it.
	lastStruct int
	duplicate  *Member
}

func (f *FieldObserver) newStructObserver(listDepth uint8) *StructObserver {
	f.observer.update.Lock()
	defer f.observer.update.Unlock()
	structObserver := &StructObserver{
		Column:       f.Field.TrackStruct(listDepth),
		observer:     f.observer,
		membersByKey: map[string]*Member{},
		nesting:      f.nesting + int(listDepth) + 1,
		objectDepth:  1,
	}
	if listDepth == 0 {
		structObserver.objectDepth = f.objectDepth + 1
	}
	return structObserver
}

// ObserveStructs counts the members of value, which is a struct or a list of them at any depth.
func (s *StructObserver) ObserveStructs(value rawbson.Value) error {
	switch value.Type {
	case rawbson.Document:
		return s.ForEachMember(value.Data, func(member *Member, memberValue *flatten.Value) error {
			if member.Observer == nil {
				return nil
			}
			return member.Observer.ObserveDeeply(memberValue)
		})
	case rawbson.Array:
		elements := rawbson.NewIterator(value.Data)
		for elements.Next() {
			if err := s.ObserveStructs(elements.Value()); err != nil {
				return err
			}
		}
		return elements.Err()
	default:
		return nil
	}
}

// ForEachMember calls visit on each member of object, without counting its value. visit must not retain the value.
func (s *StructObserver) ForEachMember(object []byte, visit func(*Member, *flatten.Value) error) error {
	s.structCount++
	members := rawbson.NewIterator(object)
	for predictedMember := &s.firstMember; ; {
		member := *predictedMember
		if member == nil || !members.AdvanceIfKey(&member.keyPrefix) {
			if !members.Next() {
				return members.Err()
			}
			member = s.findMember(members.Key())
			if member.Observer != nil {
				*predictedMember = member
			}
		}
		if member.Observer != nil {
			predictedMember = &member.nextMember
		}
		// An unlisted member ends the chain of duplicates, so a key that is repeated very often takes linear time.
		for occurrence := 2; member.lastStruct == s.structCount && member.Observer != nil; occurrence++ {
			if member.duplicate == nil {
				member.duplicate = s.newMember(members.Key(), occurrence)
			}
			member = member.duplicate
		}
		member.lastStruct = s.structCount
		s.value.SetRaw(members.Value(), s.observer.settings)
		if err := visit(member, &s.value); err != nil {
			return err
		}
	}
}

func (s *StructObserver) findMember(key []byte) *Member {
	member := s.membersByKey[string(key)]
	if member == nil {
		member = s.newMember(key, 1)
		if member.Observer != nil { // The number of unlisted keys is unbounded.
			s.membersByKey[string(key)] = member
		}
	}
	return member
}

func (s *StructObserver) newMember(key []byte, occurrence int) *Member {
	update := s.observer.update
	update.Lock()
	defer update.Unlock()
	name := flatten.GetMemberName(string(key), occurrence)
	observer := s.observer.getFieldObserver(s.Column.TrackMember(name, update.policy.MaxColumns))
	if observer != nil {
		observer.nesting = s.nesting
		observer.objectDepth = s.objectDepth
	}
	return &Member{Name: name, Observer: observer, keyPrefix: rawbson.NewKeyPrefix(key)}
}
