generate::
	go run ./internal/diagnosis/gendoc > docs/causes.md
