// EPP/1 with byte pipes: each call runs on a goroutine of its own. Nothing here is particular to one provider.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"unicode/utf8"
)

const plainMax = 5 << 20 // what safely fits in one line of 8 MiB

type object = map[string]any

// Params holds the members of every method's params.
type Params struct {
	SandboxID                                                string `json:"sandbox_id"`
	Template, Cmd, Cwd, User, Path, Source, Destination, GPU string
	Timeout, CPU, Memory, Disk                               int
	Metadata, Envs, Env, Pipes                               map[string]string
	Args                                                     []string
	Stdin                                                    bool
	Mode                                                     *fs.FileMode
	Content                                                  []byte `json:"content_b64"`
	ID                                                       int64  // of the call that a notification is about
	Bytes                                                    *int64
}

// Failure is an error with its JSON-RPC code.
type Failure struct {
	Code             int
	Message, SDKCode string
}

func (f Failure) Error() string { return f.Message }

// Call is a request. A streaming method calls Open once it knows that it can start, and then uses In, Out and Err.
type Call struct {
	Params
	Open     func(info object) error
	In       io.Reader
	Out, Err io.Writer

	id       int64
	verdict  chan *int64 // the count from $/sent, or nil for $/cancel
	pipes    map[string]*pipe
	answered bool
}

type Method func(*Call) (object, error)

var writing sync.Mutex

func send(message object) {
	writing.Lock()
	defer writing.Unlock()
	message["jsonrpc"] = "2.0"
	if json.NewEncoder(os.Stdout).Encode(message) != nil {
		os.Exit(0) // the host has gone
	}
}

type pipe struct {
	file    *os.File
	count   int64
	verdict chan *int64
}

func (p *pipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	p.count += int64(n)
	return n, err
}

// Read gives io.EOF only after $/sent, because the pipe also ends when the client gives up.
func (p *pipe) Read(data []byte) (int, error) {
	n, err := p.file.Read(data)
	p.count += int64(n)
	if err == io.EOF {
		if sent := <-p.verdict; sent == nil || *sent != p.count {
			return n, errors.New("the upload broke off")
		}
	}
	return n, err
}

func (c *Call) openPipes(info object) error {
	for name, path := range c.Pipes {
		access := os.O_WRONLY
		if name == "in" {
			access = os.O_RDONLY
		}
		file, err := os.OpenFile(path, access, 0)
		if err != nil {
			return err
		}
		c.pipes[name] = &pipe{file: file, verdict: c.verdict}
	}
	c.In, c.Out, c.Err = c.pipes["in"], c.pipes["out"], c.pipes["err"]
	info["id"] = c.id
	send(object{"method": "$/opened", "params": info})
	return nil
}

func (c *Call) answer(result object, err error) {
	if c.answered {
		return
	}
	c.answered = true
	counts := object{}
	for name, pipe := range c.pipes {
		pipe.file.Close()
		counts[name] = pipe.count
	}
	if err == nil {
		if result == nil {
			result = object{}
		}
		result["bytes"] = counts
		send(object{"id": c.id, "result": result})
		return
	}
	failure := Failure{-32000, err.Error(), ""}
	if !errors.As(err, &failure) && errors.Is(err, fs.ErrNotExist) {
		failure = Failure{-32002, err.Error(), "E4001"}
	}
	data := object{"sdk_code": failure.SDKCode}
	send(object{"id": c.id, "error": object{"code": failure.Code, "message": failure.Message, "data": data}})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func keepIn(kept *[]byte) writerFunc {
	return func(data []byte) (int, error) {
		if len(*kept)+len(data) > plainMax {
			return 0, Failure{-32006, "the result is too large for plain EPP/1", ""}
		}
		*kept = append(*kept, data...)
		return len(data), nil
	}
}

// notifyAs sends text as exec.output, and holds back a character that is not yet whole.
func notifyAs(processID int64, stream string) writerFunc {
	var held []byte
	return func(data []byte) (int, error) {
		held = append(held, data...)
		end := len(held)
		for i := end - 1; i >= 0 && i > len(held)-utf8.UTFMax; i-- {
			if utf8.RuneStart(held[i]) && !utf8.FullRune(held[i:]) {
				end = i
			}
		}
		params := object{"process_id": processID, "stream": stream, "data": string(held[:end])}
		send(object{"method": "exec.output", "params": params})
		held = held[end:]
		return len(data), nil
	}
}

// addPlainMethods lets the streaming methods also serve hosts that know no extensions.
func addPlainMethods(methods map[string]Method) {
	inMemory := func(c *Call, method string) (result object, out, errs []byte, err error) {
		out, errs = []byte{}, []byte{}
		c.Open = func(object) error { return nil }
		c.In, c.Out, c.Err = bytes.NewReader(c.Content), keepIn(&out), keepIn(&errs)
		result, err = methods[method](c)
		return
	}
	methods["exec.run"] = func(c *Call) (object, error) {
		result, out, errs, err := inMemory(c, "exec.pipe")
		return object{"exit_code": result["exit_code"], "stdout": string(out), "stderr": string(errs)}, err
	}
	methods["files.read"] = func(c *Call) (object, error) {
		_, out, _, err := inMemory(c, "files.download")
		return object{"content_b64": out}, err
	}
	methods["files.write"] = func(c *Call) (object, error) {
		_, _, _, err := inMemory(c, "files.upload")
		return nil, err
	}
	methods["exec.start"] = func(c *Call) (object, error) {
		c.Open = func(object) error { c.answer(object{"process_id": c.id}, nil); return nil }
		c.Out, c.Err = notifyAs(c.id, "stdout"), notifyAs(c.id, "stderr")
		result, err := methods["exec.pipe"](c)
		if err != nil {
			result = object{"exit_code": 124}
		}
		if c.answered {
			send(object{"method": "exec.exit", "params": object{"process_id": c.id, "exit_code": result["exit_code"]}})
		}
		return nil, err
	}
}

// Serve answers until stdin ends.
func Serve(methods map[string]Method) {
	addPlainMethods(methods)
	var calls sync.Map
	for requests := json.NewDecoder(os.Stdin); ; {
		var message struct {
			ID     int64
			Method string
			Params Params
		}
		err := requests.Decode(&message)
		var wrongType *json.UnmarshalTypeError
		if err != nil && !errors.As(err, &wrongType) {
			return
		}
		if message.ID == 0 {
			if concerned, found := calls.Load(message.Params.ID); found {
				concerned.(*Call).verdict <- message.Params.Bytes
			}
			continue
		}
		call := &Call{Params: message.Params, id: message.ID, verdict: make(chan *int64, 8), pipes: map[string]*pipe{}}
		call.Open = call.openPipes
		calls.Store(call.id, call)
		go func() {
			defer calls.Delete(call.id)
			if method := methods[message.Method]; method == nil {
				call.answer(nil, Failure{-32601, "unknown method", ""})
			} else if err != nil {
				call.answer(nil, Failure{-32006, err.Error(), ""})
			} else {
				call.answer(method(call))
			}
		}()
	}
}
