// Package bench measures Basalt beside the API server's own limit and kube-scheduler. Run it with `make bench`.
//
// Every measurement gets a new sandbox in which only what is measured runs.
// A missed target is reported in the table and fails nothing.
package bench
