// Package panics turns a panic into an error, so that the object that caused it cannot stop a whole service.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Error is a panic that was caught.
type Error struct {
	Message, Stack string
}

func (e *Error) Error() string { return "panic: " + e.Message + "\n" + e.Stack }

// Catch returns what do returns, or an *Error if it panics.
func Catch(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Error{Message: fmt.Sprint(value), Stack: string(debug.Stack())}
		}
	}()
	return do()
}
