package service

import (
	"fmt"
	"io"
	"net/http"
	"time"
)

// probe asks a running service whether it is ready and returns an exit status.
// It is the health check of an image that holds no other program.
func probe(address string, out io.Writer) int {
	// A transport of its own ignores proxy settings. An address with no host reaches this machine.
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}}
	response, err := client.Get("http://" + address + "/readyz")
	if err != nil {
		fmt.Fprintln(out, err)
		return 1
	}
	defer response.Body.Close()
	if _, err := io.Copy(out, response.Body); err != nil || response.StatusCode != http.StatusOK {
		return 1
	}
	return 0
}
