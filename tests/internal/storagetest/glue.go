package storagetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

type jsonObject = map[string]any

// MockGlue implements the AWS Glue operations that a warehouse uses. It converts names to lowercase, and rejects an
// update of any version except the latest. It does not verify signatures.
type MockGlue struct {
	mu            sync.Mutex
	databases     map[string]map[string]jsonObject
	lastVersionID int
}

type glueRequest struct {
	Name, DatabaseName        string
	VersionID                 string
	DatabaseInput, TableInput jsonObject
}

func (g *MockGlue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request glueRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	response, exception := g.handleOperation(strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."), request)
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if exception != "" {
		w.WriteHeader(http.StatusBadRequest)
		response = jsonObject{"__type": exception + "Exception", "Message": exception}
	}
	_ = json.NewEncoder(w).Encode(response)
}

func (g *MockGlue) handleOperation(operation string, request glueRequest) (response jsonObject, exception string) {
	name := request.Name
	for _, input := range []jsonObject{request.DatabaseInput, request.TableInput} {
		if input != nil {
			name = fmt.Sprint(input["Name"])
		}
	}
	name = strings.ToLower(name)
	database := strings.ToLower(request.DatabaseName)
	tables := g.databases[database]
	switch {
	case operation == "GetDatabases":
		databases := []jsonObject{}
		for name := range g.databases {
			databases = append(databases, jsonObject{"Name": name})
		}
		return jsonObject{"DatabaseList": databases}, ""
	case operation == "GetDatabase" && g.databases[name] != nil:
		return jsonObject{"Database": jsonObject{"Name": name}}, ""
	case operation == "CreateDatabase" && g.databases[name] != nil, operation == "CreateTable" && tables[name] != nil:
		return nil, "AlreadyExists"
	case operation == "CreateDatabase":
		if g.databases == nil {
			g.databases = map[string]map[string]jsonObject{}
		}
		g.databases[name] = map[string]jsonObject{}
		return jsonObject{}, ""
	case operation == "GetTables" && tables != nil:
		return jsonObject{"TableList": slices.Collect(maps.Values(tables))}, ""
	case tables == nil, operation != "CreateTable" && tables[name] == nil:
		return nil, "EntityNotFound"
	case operation == "GetTable":
		return jsonObject{"Table": tables[name]}, ""
	case operation == "DeleteTable":
		delete(tables, name)
		return jsonObject{}, ""
	case operation == "UpdateTable" && tables[name]["VersionId"] != request.VersionID:
		return nil, "ConcurrentModification"
	case operation == "CreateTable", operation == "UpdateTable":
		g.lastVersionID++
		maps.Copy(request.TableInput, jsonObject{
			"Name": name, "DatabaseName": database, "VersionId": fmt.Sprint(g.lastVersionID),
		})
		tables[name] = request.TableInput
		return jsonObject{}, ""
	}
	return nil, "InvalidInput"
}
