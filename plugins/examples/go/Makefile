provider: epp.go provider.go go.mod
	go build -buildvcs=false -o $@ .
