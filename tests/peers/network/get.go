// Prints each page, or "failed". It has Go's own resolver, and uses no proxy.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
)

func main() {
	client := http.Client{Transport: &http.Transport{}}
	for _, url := range os.Args[1:] {
		page := []byte("failed")
		if response, err := client.Get(url); err == nil {
			page, _ = io.ReadAll(response.Body)
		}
		fmt.Println(string(page))
	}
}
