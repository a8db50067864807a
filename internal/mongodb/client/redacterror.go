package client

import (
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// redactedError is a server error whose message quotes no document.
type redactedError struct {
	message string
	err     error
}

func (e redactedError) Error() string { return e.message }

func (e redactedError) Unwrap() error { return e.err }

// redactServerError replaces the server's message in err, which may quote a key, a value, a resume token or the
// command. Only messages about credentials, missing features and namespaces are kept.
func redactServerError(err error) error {
	commandError, ok := errors.AsType[mongo.CommandError](err)
	if !ok || len(commandError.Raw) == 0 || commandError.Message == "" {
		return err
	}
	var message string
	if HasErrorCode(err, authenticationCodes...) || HasErrorCode(err, unsupportedCodes...) ||
		HasErrorCode(err, CodeUnauthorized, CodeInvalidNamespace) {
		// "not authorized on shop to execute command { find: "orders", filter: …" is cut after the command's name.
		prefix, command, quotesCommand := strings.Cut(commandError.Message, "{")
		if !quotesCommand {
			return err
		}
		name, _, _ := strings.Cut(command, ":")
		message = prefix + strings.TrimSpace(name)
	} else {
		message = fmt.Sprintf("code %d (the server's message is not shown, since it may quote a document)",
			commandError.Code)
	}
	return redactedError{strings.ReplaceAll(err.Error(), commandError.Message, message), err}
}
