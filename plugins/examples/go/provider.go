// A provider to start from. A sandbox is a folder, and commands run on this machine with no isolation.
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The working directory is the provider's data folder. State lives there, since this process may be restarted.
const sandboxes = "sandboxes"

var validID = regexp.MustCompile(`^[0-9a-f]+$`)

// newID makes ids that sort by age.
func newID() string {
	random := make([]byte, 8)
	rand.Read(random)
	return strconv.FormatInt(time.Now().UnixNano(), 16) + hex.EncodeToString(random)
}

// killMarked kills each process that has mark in its environment, which even a child in a new session inherits.
func killMarked(mark string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if environment, _ := os.ReadFile(path); bytes.Contains(environment, []byte(mark+"\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func writeAtomically(path string, content io.Reader, mode fs.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if _, err := io.Copy(draft, content); err != nil {
		return err
	}
	if err := draft.Chmod(mode); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func save(record object, timeout int) (object, error) {
	end := time.Now().Add(time.Duration(timeout) * time.Second).Format(time.RFC3339Nano)
	record["expires_at"] = end
	text, _ := json.Marshal(record)
	folder := filepath.Join(sandboxes, record["sandbox_id"].(string))
	if err := writeAtomically(folder+"/expires_at", strings.NewReader(end), 0o600); err != nil {
		return nil, err
	}
	return record, writeAtomically(folder+"/record.json", bytes.NewReader(text), 0o600)
}

func load(id string) (record object, err error) {
	text, err := os.ReadFile(filepath.Join(sandboxes, id, "record.json"))
	if !validID.MatchString(id) || os.IsNotExist(err) {
		return nil, Failure{-32002, "the sandbox " + id + " does not exist", "E2009"}
	}
	if err := json.Unmarshal(text, &record); err != nil {
		return nil, err
	}
	if end, _ := time.Parse(time.RFC3339, record["expires_at"].(string)); end.Before(time.Now()) {
		return nil, Failure{-32002, "the sandbox " + id + " expired", "E2009"}
	}
	return record, nil
}

// locate treats the sandbox's folder as both its root and its working directory.
func locate(id, path string) string {
	return filepath.Join(sandboxes, id, "root", filepath.Clean("/"+path))
}

func create(c *Call) (object, error) {
	for name, asked := range map[string]bool{"cpu": c.CPU > 0, "memory": c.Memory > 0, "disk": c.Disk > 0, "gpu": c.GPU != ""} {
		if asked {
			return nil, Failure{-32003, "this provider cannot honour " + strconv.Quote(name), ""}
		}
	}
	if c.Template != "base" {
		return nil, Failure{-32002, `the only template is "base"`, "E2001"}
	}
	id := newID()
	if err := os.MkdirAll(locate(id, "/"), 0o755); err != nil {
		return nil, err
	}
	record := object{"sandbox_id": id, "template": c.Template, "metadata": c.Metadata, "envs": c.Envs, "created_at": time.Now()}
	if _, err := save(record, c.Timeout); err != nil {
		return nil, err
	}
	watchdog := os.Args[1]
	return record, exec.Command("sh", watchdog, id).Run()
}

func list(*Call) (object, error) {
	records := []object{}
	folders, _ := os.ReadDir(sandboxes)
	for _, folder := range folders {
		if record, err := load(folder.Name()); err == nil {
			records = append(records, record)
		}
	}
	return object{"sandboxes": records}, nil
}

func kill(c *Call) (object, error) {
	if !validID.MatchString(c.SandboxID) {
		return nil, nil
	}
	killMarked("EXAMPLE_SANDBOX=" + c.SandboxID)
	return nil, os.RemoveAll(filepath.Join(sandboxes, c.SandboxID))
}

// forward copies a command's pipe until its read deadline, which is set when the command's own process has ended.
// What is in the pipe then is the last of the output.
func forward(pipe *os.File, to io.Writer, done chan error) {
	_, err := io.Copy(to, pipe)
	if os.IsTimeout(err) {
		rest, n := make([]byte, 1<<20), 0
		raw, _ := pipe.SyscallConn()
		raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), rest) })
		if err = nil; n > 0 {
			_, err = to.Write(rest[:n])
		}
	}
	done <- err
}

// abandon leaves the pipe to a reader of its own, since a background job may write on.
func abandon(pipe *os.File) {
	drain := exec.Command("setsid", "-f", "cat")
	drain.Stdin = pipe
	syscall.SetNonblock(int(pipe.Fd()), false)
	drain.Run()
	pipe.Close()
}

func run(c *Call, record object) (object, error) {
	if c.User != "" || c.Stdin {
		return nil, Failure{-32003, `this provider cannot honour "user" or "stdin"`, ""}
	}
	out, outEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer abandon(out)
	defer outEnd.Close()
	errs, errsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer abandon(errs)
	defer errsEnd.Close()

	// Through the shell, a missing program is exit code 127.
	command := exec.Command("/bin/sh", append([]string{"-c", `exec "$@"`, "sh", c.Cmd}, c.Args...)...)
	mark := "EXAMPLE_RUN=" + newID()
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "EXAMPLE_SANDBOX=" + c.SandboxID, mark}
	envs, _ := record["envs"].(object)
	for name, value := range envs {
		command.Env = append(command.Env, name+"="+value.(string))
	}
	for name, value := range c.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	command.Dir, command.Stdout, command.Stderr = locate(c.SandboxID, c.Cwd), outEnd, errsEnd
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return nil, err
	}
	timedOut := supervise(command, c.Timeout, mark)
	if err := c.Open(object{"pid": command.Process.Pid}); err != nil {
		return nil, err
	}

	done := make(chan error, 2)
	go forward(out, c.Out, done)
	go forward(errs, c.Err, done)
	var late bool
	select {
	case err := <-done: // the host has cancelled
		return nil, err
	case late = <-timedOut:
	}
	out.SetReadDeadline(time.Now())
	errs.SetReadDeadline(time.Now())
	for range [2]int{} {
		if err := <-done; err != nil {
			return nil, err
		}
	}
	if late {
		return nil, Failure{-32000, "the command timed out", "E3001"}
	}
	if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return object{"exit_code": 128 + int(status.Signal())}, nil
	}
	return object{"exit_code": command.ProcessState.ExitCode()}, nil
}

// supervise tells, once the command has ended, whether its timeout killed it.
func supervise(command *exec.Cmd, timeout int, mark string) chan bool {
	timedOut := make(chan bool, 1)
	go func() {
		var timer *time.Timer
		if timeout > 0 {
			timer = time.AfterFunc(time.Duration(timeout)*time.Second, func() { killMarked(mark); command.Process.Kill() })
		}
		command.Wait()
		timedOut <- timer != nil && !timer.Stop()
	}()
	return timedOut
}

func download(c *Call, _ object) (object, error) {
	file, err := os.Open(locate(c.SandboxID, c.Path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := c.Open(object{"size": info.Size()}); err != nil {
		return nil, err
	}
	_, err = io.Copy(c.Out, file)
	return nil, err
}

func upload(c *Call, _ object) (object, error) {
	path, mode := locate(c.SandboxID, c.Path), fs.FileMode(0o644)
	if c.Mode != nil {
		mode = *c.Mode
	} else if old, err := os.Stat(path); err == nil {
		mode = old.Mode()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := c.Open(object{}); err != nil {
		return nil, err
	}
	return nil, writeAtomically(path, c.In, mode)
}

func describe(id, path string) (object, error) {
	info, err := os.Lstat(locate(id, path))
	if err != nil {
		return nil, err
	}
	kind := map[bool]string{true: "directory", false: "file"}[info.IsDir()]
	return object{"name": info.Name(), "path": path, "type": kind, "size": info.Size()}, nil
}

func listFiles(c *Call, _ object) (object, error) {
	entries := []object{}
	children, err := os.ReadDir(locate(c.SandboxID, c.Path))
	for _, child := range children {
		if entry, err := describe(c.SandboxID, filepath.Join(c.Path, child.Name())); err == nil {
			entries = append(entries, entry)
		}
	}
	return object{"entries": entries}, err
}

func remove(c *Call, _ object) (object, error) {
	if _, err := describe(c.SandboxID, c.Path); err != nil {
		return nil, err
	}
	return nil, os.RemoveAll(locate(c.SandboxID, c.Path))
}

// inSandbox gives a method the record of the sandbox that its call names.
func inSandbox(method func(*Call, object) (object, error)) Method {
	return func(c *Call) (object, error) {
		record, err := load(c.SandboxID)
		if err != nil {
			return nil, err
		}
		return method(c, record)
	}
}

func initialize(*Call) (object, error) {
	operations := []string{
		"sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "sandbox.timeout", "exec.run", "exec.stream",
		"files.read", "files.write", "files.list", "files.stat", "files.remove", "files.move",
	}
	return object{
		"protocol":                   "epp/1",
		"extensions":                 []string{"concurrent", "exec.pipe", "files.pipe"},
		"operation_contract_version": 1,
		"operations":                 object{"cli": operations, "python": operations},
		"workflow_inputs":            []string{"managed"},
		"startup_modes":              []string{"exec", "none"},
	}, nil
}

func main() {
	Serve(map[string]Method{
		"initialize":          initialize,
		"shutdown":            func(*Call) (object, error) { return nil, nil },
		"sandbox.create":      create,
		"sandbox.list":        list,
		"sandbox.kill":        kill,
		"sandbox.get":         inSandbox(func(_ *Call, record object) (object, error) { return record, nil }),
		"sandbox.set_timeout": inSandbox(func(c *Call, record object) (object, error) { return save(record, c.Timeout) }),
		"exec.pipe":           inSandbox(run),
		"files.download":      inSandbox(download),
		"files.upload":        inSandbox(upload),
		"files.list":          inSandbox(listFiles),
		"files.remove":        inSandbox(remove),
		"files.stat":          inSandbox(func(c *Call, _ object) (object, error) { return describe(c.SandboxID, c.Path) }),
		"files.mkdir": inSandbox(func(c *Call, _ object) (object, error) {
			return nil, os.MkdirAll(locate(c.SandboxID, c.Path), 0o755)
		}),
		"files.move": inSandbox(func(c *Call, _ object) (object, error) {
			return nil, os.Rename(locate(c.SandboxID, c.Source), locate(c.SandboxID, c.Destination))
		}),
	})
}
