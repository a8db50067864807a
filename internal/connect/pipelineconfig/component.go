package pipelineconfig

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// These constants are the component kinds, with the names that Benthos uses.
const (
	InputKind     = "input"
	ProcessorKind = "processor"
	OutputKind    = "output"
	CacheKind     = "cache"
)

// Component is a node of the tree of inputs, processors, outputs and other components in a config.
type Component struct {
	Kind  string
	Name  string
	Label string
	// Path is the component's dot-separated path from the root of the config, in the syntax of --set.
	Path string
	// fields is the value under the component's name.
	fields   any
	children []*Component
	// Resource is the definition that a component named "resource" references, or nil if the config lacks it.
	Resource *Component
	// IsInTemplate is true if the component results from a template expansion, which --set cannot modify.
	IsInTemplate bool

	// Expressions and Cases cache the results of findExpressions and parseCases.
	Expressions func() []Expression
	Cases       func() []SwitchCase
}

var getConfigWalker = sync.OnceValue(func() *service.StreamConfigWalker {
	return service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigWalker()
})

// buildComponentTree returns a root whose children are the top-level components of a config.
func buildComponentTree(document map[string]any) (*Component, error) {
	root := &Component{fields: document}
	ancestors := []*Component{root}
	walkedCopy := cloneValue(document)
	err := getConfigWalker().WalkComponentsAny(walkedCopy, func(walkedComponent *service.WalkedComponent) error {
		for len(ancestors) > 1 && !strings.HasPrefix(walkedComponent.Path, ancestors[len(ancestors)-1].Path+".") {
			ancestors = ancestors[:len(ancestors)-1]
		}
		component, err := newComponent(walkedComponent)
		parent := ancestors[len(ancestors)-1]
		parent.children = append(parent.children, component)
		ancestors = append(ancestors, component)
		return err
	})
	root.resolveResources(root)
	return root, err
}

// newComponent converts a node that the Benthos config walker visits. It also rewrites the node to the form {name:
// fields}, because the walker descends only into that form.
func newComponent(walkedComponent *service.WalkedComponent) (*Component, error) {
	component := &Component{
		Kind: walkedComponent.ComponentType, Name: walkedComponent.Name, Label: walkedComponent.Label,
		Path: walkedComponent.Path,
	}
	component.Expressions = sync.OnceValue(component.findExpressions)
	component.Cases = sync.OnceValue(component.parseCases)
	value, err := walkedComponent.ConfigAny()
	node, _ := value.(map[string]any)
	if err != nil {
		return component, err
	}
	if node[component.Name] == nil {
		node[component.Name] = node["plugin"]
	}
	component.fields = node[component.Name]
	if node[component.Name] == nil {
		delete(node, component.Name)
	}
	if template := findTemplate(component.Kind, component.Name); template != nil {
		return component, cmp.Or(component.expandTemplate(template, node), service.ErrSkipComponents)
	}
	return component, nil
}

func (c *Component) resolveResources(root *Component) {
	for _, child := range c.children {
		if child.Name == "resource" {
			child.Resource = root.FindResource(child.Kind, formatScalar(child.fields))
		}
		child.resolveResources(root)
	}
}

// FindResource returns the resource with the given kind and label, or nil. c must be the root.
func (c *Component) FindResource(kind, label string) *Component {
	for _, resource := range c.GetChildren(kind + "_resources") {
		if resource.Label == label {
			return resource
		}
	}
	return nil
}

// GetChildren returns the components in a field, given its path relative to c, such as "broker.outputs".
func (c *Component) GetChildren(field string) (children []*Component) {
	if c == nil {
		return nil
	}
	path := strings.TrimPrefix(c.Path+"."+field, ".")
	for _, child := range c.children {
		index, isInField := strings.CutPrefix(child.Path, path+".")
		if _, err := strconv.Atoi(index); child.Path == path || (isInField && err == nil) {
			children = append(children, child)
		}
	}
	return children
}

// GetChild returns the component in a field, or nil.
func (c *Component) GetChild(field string) *Component { return cmp.Or(c.GetChildren(field)...) }

// GetNested returns the children that have the same kind as c, such as the outputs of a broker, and the resource that c
// references.
func (c *Component) GetNested() []*Component {
	nestedComponents := slices.DeleteFunc(slices.Clone(c.children), func(child *Component) bool {
		return child.Kind != c.Kind
	})
	if c.Resource != nil {
		nestedComponents = append(nestedComponents, c.Resource)
	}
	// The walker visits map keys in random order. Sorting by path length first keeps list indexes in numeric order.
	slices.SortStableFunc(nestedComponents, func(a, b *Component) int {
		return cmp.Or(cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
	})
	return nestedComponents
}

// BatchingFields lists the field names under which components declare a batching policy.
var BatchingFields = []string{"batching", "policy"}

// GetBatchProcessors returns the processors of c's batching policy.
func (c *Component) GetBatchProcessors() (processors []*Component) {
	for _, field := range BatchingFields {
		processors = append(processors, c.GetChildren(c.Name+"."+field+".processors")...)
	}
	return processors
}

// GetAttachedProcessors returns the processors that are declared directly on an input or an output, in execution order.
func (c *Component) GetAttachedProcessors() []*Component {
	if c.Kind == InputKind {
		return slices.Concat(c.GetBatchProcessors(), c.GetChildren("processors"))
	}
	return slices.Concat(c.GetChildren("processors"), c.GetBatchProcessors())
}

// Components is a list of components.
type Components []*Component

// CollectReachable returns roots, their descendants and the resources that those reference, without duplicates.
func CollectReachable(roots ...*Component) (reachableComponents Components) {
	var visit func(component *Component)
	visit = func(component *Component) {
		if component == nil || slices.Contains(reachableComponents, component) {
			return
		}
		reachableComponents = append(reachableComponents, component)
		for _, child := range component.children {
			visit(child)
		}
		visit(component.Resource)
	}
	for _, root := range roots {
		visit(root)
	}
	return reachableComponents
}

// Filter returns the components of the given kind whose name is in names. An empty names matches every name.
func (components Components) Filter(kind string, names ...string) Components {
	return slices.DeleteFunc(slices.Clone(components), func(component *Component) bool {
		return component.Kind != kind || (len(names) > 0 && !slices.Contains(names, component.Name))
	})
}

// Contains reports whether Filter would return any component.
func (components Components) Contains(kind string, names ...string) bool {
	return len(components.Filter(kind, names...)) > 0
}

// CallStack holds the components that a traversal is currently visiting. It prevents infinite recursion, because a
// resource can reference itself.
type CallStack []*Component

// Enter pushes component and calls visit, unless component is nil or already on the stack.
func (s *CallStack) Enter(component *Component, visit func()) {
	if component == nil || slices.Contains(*s, component) {
		return
	}
	*s = append(*s, component)
	visit()
	*s = (*s)[:len(*s)-1]
}

// ContainsSource reports whether the list has an input that is in SourceNames.
func (components Components) ContainsSource() bool {
	return components.Contains(InputKind, SourceNames...)
}
