// Package image builds a container image from this machine's static busybox, so that real containers need no registry.
package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// Name is the name under which the real node has the image.
const Name = "sandbox.example/busybox:1"

// ManifestType is the media type of Image.Manifest.
const ManifestType = "application/vnd.oci.image.manifest.v1+json"

// Image is an OCI image of one layer.
type Image struct {
	Manifest []byte
	// Blobs are the manifest, the configuration and the layer, by digest.
	Blobs map[string][]byte
}

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int               `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Digest returns the name of a blob.
func Digest(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }

func describe(mediaType string, blob []byte) descriptor {
	return descriptor{MediaType: mediaType, Digest: Digest(blob), Size: len(blob)}
}

// Busybox builds the image. Its command sleeps for ever, so it also serves as the pause image.
// Images with different labels have different digests.
func Busybox(label string) (Image, error) {
	layer, err := busyboxLayer()
	if err != nil {
		return Image{}, err
	}
	quoted, err := json.Marshal(label)
	if err != nil {
		return Image{}, err
	}
	config := fmt.Appendf(nil, `{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":[%q]},`+
		`"config":{"Env":["PATH=/bin"],"Cmd":["sleep","inf"],"Labels":{"name":%s}}}`, runtime.GOARCH, Digest(layer), quoted)
	manifest, err := json.Marshal(struct {
		SchemaVersion int          `json:"schemaVersion"`
		MediaType     string       `json:"mediaType"`
		Config        descriptor   `json:"config"`
		Layers        []descriptor `json:"layers"`
	}{2, ManifestType, describe("application/vnd.oci.image.config.v1+json", config), []descriptor{describe("application/vnd.oci.image.layer.v1.tar", layer)}})
	return Image{Manifest: manifest, Blobs: map[string][]byte{Digest(manifest): manifest, Digest(config): config, Digest(layer): layer}}, err
}

// Archive returns the image as an OCI archive.
func (i Image) Archive(name string) ([]byte, error) {
	entry := describe(ManifestType, i.Manifest)
	entry.Annotations = map[string]string{"io.containerd.image.name": name}
	encoded, err := json.Marshal(entry)
	if err != nil {
		return nil, err
	}
	files := []file{
		regular("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		regular("index.json", fmt.Appendf(nil, `{"schemaVersion":2,"manifests":[%s]}`, encoded)),
	}
	for _, digest := range slices.Sorted(maps.Keys(i.Blobs)) {
		files = append(files, regular("blobs/"+strings.Replace(digest, ":", "/", 1), i.Blobs[digest]))
	}
	return pack(files)
}

func busyboxLayer() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is not a static program: install busybox-static", path)
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the applets of %s: %w", path, err)
	}
	files := []file{
		folder("bin", 0o755), folder("etc", 0o755), folder("root", 0o700), folder("tmp", 0o1777),
		regular("bin/busybox", program), regular("etc/passwd", []byte("root:x:0:0:root:/root:/bin/sh\n")),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			files = append(files, file{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}})
		}
	}
	return pack(files)
}

type file struct {
	tar.Header
	content []byte
}

func regular(name string, content []byte) file {
	return file{Header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755, Size: int64(len(content))}, content: content}
}

func folder(name string, mode int64) file {
	return file{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

func pack(files []file) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, f := range files {
		if err := writer.WriteHeader(&f.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
