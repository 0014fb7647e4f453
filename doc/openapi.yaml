openapi: 3.1.0
info:
  title: abx-engine/1
  version: 0.6.0
  description: >-
    The engine's HTTP API; api.md is the guide. The port and the token are in engine.json in the abx home. A request
    needs a loopback Host and no Origin. An empty JSON body means {}, and null for an optional member means its
    default. For a stream of server-sent events, the schema describes one event.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:{port}/v1
    variables:
      port: {default: "0", description: The port in engine.json}
security:
  - token: []

paths:
  /health:
    get:
      operationId: health
      summary: Which engine this is
      responses:
        "200":
          description: It runs
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [protocol, version, pid, uptime_s, sessions]
                properties:
                  protocol: {const: abx-engine/1}
                  version: {type: string}
                  pid: {type: integer}
                  uptime_s: {type: integer}
                  sessions: {type: integer}
        default: &error {$ref: "#/components/responses/Error"}
  /shutdown:
    post:
      operationId: shutdown
      summary: Stop the engine; sandboxes live on
      responses: &ok
        "200": {$ref: "#/components/responses/Ok"}
        default: *error
  /metrics:
    get:
      operationId: metrics
      summary: Counters and gauges for Prometheus
      responses:
        "200":
          description: The text exposition format
          content:
            text/plain: {}
        default: *error
  /children:
    get:
      operationId: listChildren
      summary: The provider processes that run or have failed
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema:
                type: object
                required: [children]
                properties:
                  children:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [provider, pid, memory_bytes, open_calls, restarts, last_error]
                      properties:
                        provider: {type: string}
                        pid: {type: [integer, "null"]}
                        memory_bytes: {type: integer, description: Resident}
                        open_calls: {type: integer}
                        restarts: {type: integer}
                        last_error: {type: [string, "null"]}
        default: *error
  /providers:
    get:
      operationId: listProviders
      summary: The built-in and installed providers
      responses:
        "200":
          description: By id
          content:
            application/json:
              schema:
                type: object
                required: [providers]
                properties:
                  providers: {type: array, items: {$ref: "#/components/schemas/Provider"}}
        default: *error
  /providers/{provider}/initialize:
    parameters:
      - &connection {$ref: "#/components/parameters/Connection"}
      - &provider {$ref: "#/components/parameters/Provider"}
    post:
      operationId: initializeProvider
      summary: Start a process of the provider, shake hands and stop it
      requestBody: &onlyConnection {$ref: "#/components/requestBodies/OnlyConnection"}
      responses:
        "200":
          description: It starts
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [provider, initialized, version]
                properties:
                  provider: {type: string}
                  initialized: {const: true}
                  version: {type: string, description: The provider's}
        default: *error
  /capabilities:
    parameters: [*connection]
    get:
      operationId: getCapabilities
      summary: What the connection's provider can do, as its handshake has settled it
      responses:
        "200":
          description: The names in force
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [features, extensions]
                properties:
                  features: {type: array, items: {type: string}}
                  extensions: {type: array, items: {type: string}}
        default: *error
  /providers/{provider}/doctor:
    parameters: [*connection, *provider]
    post:
      operationId: checkProvider
      summary: Run the provider's own checks in a fresh process
      requestBody: *onlyConnection
      responses:
        "200":
          description: Empty without the extension doctor
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [checks]
                properties:
                  checks:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [check, status, detail, fix]
                      properties:
                        check: {type: string}
                        status: {enum: [ok, info, warn, fail]}
                        detail: {type: string}
                        fix: {type: [string, "null"]}
        default: *error
  /traces/{trace}/read:
    post:
      operationId: readTrace
      summary: Take the EPP messages caused by requests that had this name in X-Abx-Trace
      parameters:
        - {name: trace, in: path, required: true, schema: {type: string, minLength: 1}}
      responses:
        "200":
          description: Those since the last read, redacted and cut
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [lines, dropped]
                properties:
                  lines: {type: array, items: {type: string}}
                  dropped: {type: integer}
        default: *error
  /providers/{provider}/commands:
    parameters: [*connection, *provider]
    get:
      operationId: listManagementCommands
      summary: A provider's management commands, from its manifest
      responses:
        "200":
          description: By id
          content:
            application/json:
              schema:
                type: object
                required: [commands]
                properties:
                  commands: {type: array, items: {$ref: "#/components/schemas/Descriptor"}}
        default: *error
  /providers/{provider}/commands/{command}:
    parameters:
      - *connection
      - *provider
      - {name: command, in: path, required: true, schema: {$ref: "#/components/schemas/CommandId"}}
    get:
      operationId: describeManagementCommand
      summary: One management command; an unknown one is 501 E8004
      responses:
        "200":
          description: Its descriptor
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Descriptor"}
        default: *error
    post:
      operationId: runManagementCommand
      summary: Run a management command, once
      description: After a timeout or a broken connection it may have taken effect. Never repeat it blindly.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                input: {type: object, default: {}, description: Must fit the descriptor's input_schema}
                confirm: {description: "Must be true, unless the effect is read"}
                connection: &bodyConnection {$ref: "#/components/schemas/Connection"}
      responses:
        "200":
          description: The result, which fits the descriptor's output_schema, with secrets masked; null is sent as {}
          content:
            application/json:
              schema: {}
        default: *error

  /sandboxes:
    parameters: [*connection]
    post:
      operationId: createSandbox
      summary: Create a sandbox
      description: Without an Idempotency-Key, a sandbox whose creator hangs up before the answer is deleted.
      parameters:
        - name: Idempotency-Key
          in: header
          description: A repeat with the same key and body gets the first sandbox
          schema: {type: string, minLength: 1, maxLength: 255}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                template: {type: [string, "null"], default: base, examples: [base]}
                checkpoint: {type: [string, "null"], description: Start from this instead of a template}
                stock: {type: [boolean, "null"], description: "Use the provider's own template, not a prepared one"}
                timeout: {type: [integer, "null"], minimum: 1, maximum: 86400, default: 300, description: Seconds to live}
                request_timeout:
                  type: [number, "null"]
                  exclusiveMinimum: 0
                  maximum: 86400
                  description: Seconds that creation may take
                envs: &environment {$ref: "#/components/schemas/Environment"}
                metadata: &optionalStrings {type: [object, "null"], additionalProperties: {type: string}}
                cpu: {type: [integer, "null"], minimum: 1, maximum: 2147483647, description: Cores}
                memory: {type: [integer, "null"], minimum: 1, maximum: 2147483647, description: MB}
                disk: {type: [integer, "null"], minimum: 1, maximum: 2147483647, description: MB}
                gpu: &optionalString {type: [string, "null"]}
                secure: &optionalBoolean {type: [boolean, "null"]}
                volume_mounts: *optionalStrings
                connection: *bodyConnection
      responses:
        "201": &sandbox {$ref: "#/components/responses/Sandbox"}
        default: *error
    get:
      operationId: listSandboxes
      summary: The connection's sandboxes
      description: Each query parameter metadata.KEY=VALUE keeps only the sandboxes with that label.
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 2147483647, default: 100}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 2147483647, default: 0}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/SandboxInfo"}}
        default: *error
  /sandboxes/{id}:
    parameters: &inSandbox
      - *connection
      - &id {$ref: "#/components/parameters/Id"}
    get:
      operationId: getSandbox
      summary: A sandbox's state, fetched afresh
      responses:
        "200":
          description: Its info
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SandboxInfo"}
        default: *error
    delete:
      operationId: killSandbox
      summary: Delete a sandbox; also ok when it is already gone
      responses: *ok
  /sandboxes/{id}/connect:
    parameters: *inSandbox
    post:
      operationId: connectSandbox
      summary: Attach to a sandbox; other routes do so by themselves
      requestBody: *onlyConnection
      responses: {"200": *sandbox, default: *error}
  /sandboxes/{id}/running:
    parameters: *inSandbox
    get:
      operationId: isRunning
      summary: Whether its status is running
      responses:
        "200":
          description: The answer
          content:
            application/json:
              schema: {type: object, required: [running], properties: {running: {type: boolean}}}
        default: *error
  /sandboxes/{id}/timeout:
    parameters: *inSandbox
    post:
      operationId: setTimeout
      summary: Set when it expires
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [timeout]
              properties:
                timeout: {type: integer, minimum: 1, maximum: 86400, description: Seconds from now}
                connection: *bodyConnection
      responses: *ok
  /sandboxes/{id}/pause:
    parameters: *inSandbox
    post:
      operationId: pauseSandbox
      summary: Freeze all its processes
      requestBody: *onlyConnection
      responses: *ok
  /sandboxes/{id}/resume:
    parameters: *inSandbox
    post:
      operationId: resumeSandbox
      summary: Let them run again
      requestBody: *onlyConnection
      responses: *ok
  /sandboxes/{id}/ports/{port}/url:
    parameters:
      - *connection
      - *id
      - {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    get:
      operationId: getPortUrl
      summary: How to reach a server in the sandbox
      responses:
        "200":
          description: Send the headers with every request to the URL
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Endpoint"}
        default: *error

  /sandboxes/{id}/checkpoints:
    parameters: *inSandbox
    post:
      operationId: createCheckpoint
      summary: Save a sandbox's state under a name
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: &name {$ref: "#/components/schemas/Name"}
                replace: &replace {type: [boolean, "null"], default: false, description: Otherwise a name in use is 400}
                connection: *bodyConnection
      responses:
        "201":
          description: The checkpoint
          content:
            application/json:
              schema: &checkpoint {$ref: "#/components/schemas/Checkpoint"}
        default: *error
  /checkpoints:
    parameters: [*connection]
    get:
      operationId: listCheckpoints
      summary: The connection's checkpoints
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints]
                properties:
                  checkpoints: {type: array, items: *checkpoint}
        default: *error
  /checkpoints/{name}:
    parameters: &named
      - *connection
      - {name: name, in: path, required: true, schema: *name}
    delete:
      operationId: deleteCheckpoint
      summary: Delete a checkpoint; sandboxes made from it live on
      responses: *ok
  /sandboxes/{id}/fork:
    parameters: *inSandbox
    post:
      operationId: forkSandbox
      summary: Make copies of a sandbox, all or none
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                count: {type: [integer, "null"], minimum: 1, maximum: 100, default: 1}
                timeout: {type: [integer, "null"], minimum: 1, maximum: 86400, default: 300}
                metadata: *optionalStrings
                connection: *bodyConnection
      responses:
        "201":
          description: Each as a create would answer it
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/responses/Sandbox/content/application~1json/schema"}}
        default: *error
  /sandboxes/{id}/templates:
    parameters: *inSandbox
    post:
      operationId: saveTemplate
      summary: Save a sandbox's state as a template
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: *name
                replace: *replace
                fingerprint: *optionalString
                recipe: *optionalString
                connection: *bodyConnection
      responses: &madeTemplate
        "201":
          description: The template
          content:
            application/json:
              schema: &template {$ref: "#/components/schemas/Template"}
        default: *error
  /templates:
    parameters: [*connection]
    get:
      operationId: listTemplates
      summary: The provider's templates, and those that were saved or built
      parameters:
        - {name: prepared, in: query, description: Only the saved and built ones, schema: {type: boolean}}
        - {name: stock, in: query, description: Only the provider's own template of this name, schema: {type: string}}
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: object
                required: [templates]
                properties:
                  templates: {type: array, items: *template}
        default: *error
  /templates/{name}:
    parameters: *named
    put:
      operationId: importTemplate
      summary: Import a root file system, a docker save file or an OCI layout, which may be compressed
      requestBody: &tarBody
        required: true
        content:
          application/x-tar:
            schema: {type: string, format: binary}
      responses: *ok
    delete:
      operationId: deleteTemplate
      summary: Delete a template; sandboxes made from it live on
      responses: *ok
  /templates/{name}/build:
    parameters: *named
    put:
      operationId: buildTemplate
      summary: Have the provider build a Dockerfile; the body is its context
      parameters:
        - {name: dockerfile, in: query, schema: {type: string, default: Dockerfile}}
        - {name: fingerprint, in: query, schema: {type: string}}
        - {name: recipe, in: query, schema: {type: string}}
      requestBody: *tarBody
      responses: *madeTemplate
  /prune:
    parameters: [*connection]
    post:
      operationId: prune
      summary: Remove what abx has left behind on the provider
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                dry_run: {type: [boolean, "null"], default: false}
                connection: *bodyConnection
      responses:
        "200":
          description: What was found
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Leftover"}}
        default: *error

  /sandboxes/{id}/commands/run:
    parameters: *inSandbox
    post:
      operationId: runCommand
      summary: Run a command to its end
      requestBody: &command {$ref: "#/components/requestBodies/Command"}
      responses:
        "200":
          description: It ended, with any status
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [stdout, stderr, exit_code, execution_time, truncated]
                properties:
                  stdout: {type: string}
                  stderr: {type: string}
                  exit_code: {type: integer}
                  execution_time: {type: number, description: Seconds}
                  truncated: {type: boolean, description: A stream was cut at 8 MiB}
        default: *error
  /sandboxes/{id}/commands/stream:
    parameters: *inSandbox
    post:
      operationId: streamCommand
      summary: Run a command and follow its output; it outlives a client that hangs up
      requestBody: *command
      responses: &output
        "200": {$ref: "#/components/responses/Output"}
        default: *error
  /sandboxes/{id}/processes:
    parameters: *inSandbox
    get:
      operationId: listProcesses
      summary: The commands that run
      responses:
        "200":
          description: The list
          content:
            application/json:
              schema:
                type: object
                required: [processes]
                properties:
                  processes:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [pid, command, status]
                      properties:
                        pid: {type: [integer, string]}
                        command: {type: string}
                        status: {type: string}
        default: *error
  /sandboxes/{id}/processes/{pid}:
    parameters: &inProcess
      - *connection
      - *id
      - {name: pid, in: path, required: true, schema: {type: string, minLength: 1}}
    delete:
      operationId: killProcess
      summary: Kill a command's whole tree
      responses: *ok
  /sandboxes/{id}/processes/{pid}/signal:
    parameters: *inProcess
    post:
      operationId: signalProcess
      summary: Send a signal
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                signal: {type: [integer, "null"], minimum: 0, maximum: 64, default: 15}
                connection: *bodyConnection
      responses: *ok
  /sandboxes/{id}/processes/{pid}/stdin:
    parameters: *inProcess
    post:
      operationId: writeStdin
      summary: Write to a command that was started with stdin
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                data: *optionalString
                encoding: &encoding {$ref: "#/components/schemas/Encoding"}
                close: *optionalBoolean
                connection: *bodyConnection
      responses: *ok
    put:
      operationId: streamStdin
      summary: The same, with raw bytes of any size
      parameters:
        - {name: close, in: query, schema: {type: boolean, default: false}}
      requestBody:
        content: &bytes
          application/octet-stream:
            schema: {type: string, format: binary}
      responses: *ok
  /sandboxes/{id}/processes/{pid}/stream:
    parameters: *inProcess
    get:
      operationId: attachProcess
      summary: Replay and follow a running or recently ended command
      parameters:
        - {name: encoding, in: query, schema: *encoding}
        - name: Last-Event-ID
          in: header
          description: Go on after this event, instead of from the start
          schema: {type: string, pattern: "^([0-9]+-[0-9]+)?$"}
      responses: *output
  /sandboxes/{id}/terminal:
    parameters: *inSandbox
    get:
      operationId: openTerminal
      summary: A terminal, as a WebSocket; without an upgrade this is 404
      description: >-
        Binary frames are bytes in and out. The text frame {"type":"resize","cols":N,"rows":N} resizes; any other text
        frame is typed.
      parameters:
        - {name: cols, in: query, schema: {type: integer, minimum: 1, maximum: 65535, default: 80}}
        - {name: rows, in: query, schema: {type: integer, minimum: 1, maximum: 65535, default: 24}}
        - {name: shell, in: query, schema: {type: string}}
      responses:
        "101": {description: The terminal is open}
        default: *error

  /sandboxes/{id}/files:
    parameters: &atPath
      - *connection
      - *id
      - {$ref: "#/components/parameters/Path"}
    delete:
      operationId: removeFile
      summary: Remove a file, or a folder and all in it
      responses: *ok
  /sandboxes/{id}/files/content:
    parameters: *atPath
    get:
      operationId: readFile
      summary: Download a file
      responses:
        "200":
          description: A broken download ends short of its Content-Length or its last chunk
          content: *bytes
        default: *error
    put:
      operationId: writeFile
      summary: Upload a file and make its folders; a broken upload leaves the old file
      parameters:
        - {name: mode, in: query, description: Octal, schema: {type: string, pattern: "^0*[0-7]{1,3}$"}}
      requestBody: {content: *bytes}
      responses: *ok
  /sandboxes/{id}/files/archive:
    parameters: *atPath
    get:
      operationId: packFolder
      summary: Download a folder's contents
      responses:
        "200":
          description: An uncompressed tar stream
          content: &tar
            application/x-tar:
              schema: {type: string, format: binary}
        default: *error
    put:
      operationId: unpackFolder
      summary: Unpack an uncompressed tar stream into a folder, and make that
      requestBody: {required: true, content: *tar}
      responses: *ok
  /sandboxes/{id}/files/list:
    parameters: *inSandbox
    get:
      operationId: listFiles
      summary: List a folder
      parameters:
        - {name: path, in: query, schema: {type: string, default: /}}
        - {name: depth, in: query, schema: {type: integer, minimum: 1, maximum: 64, default: 1}}
      responses:
        "200":
          description: Its entries
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/FileInfo"}}
        default: *error
  /sandboxes/{id}/files/info:
    parameters: *atPath
    get:
      operationId: statFile
      summary: One entry
      responses:
        "200":
          description: The entry
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FileInfo"}
        default: *error
  /sandboxes/{id}/files/exists:
    parameters: *atPath
    get:
      operationId: fileExists
      summary: Whether a path exists; a failure is an error, never false
      responses:
        "200":
          description: The answer
          content:
            application/json:
              schema: {type: object, required: [exists], properties: {exists: {type: boolean}}}
        default: *error
  /sandboxes/{id}/files/mkdir:
    parameters: *inSandbox
    post:
      operationId: makeFolder
      summary: Make a folder and its parents
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties:
                path: &path {type: string, minLength: 1}
                connection: *bodyConnection
      responses: *ok
  /sandboxes/{id}/files/move:
    parameters: *inSandbox
    post:
      operationId: moveFile
      summary: Rename a file or folder
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [source, destination]
              properties: {source: *path, destination: *path, connection: *bodyConnection}
            example: {source: notes.txt, destination: old-notes.txt}
      responses: *ok
  /sandboxes/{id}/files/watch:
    parameters: *atPath
    get:
      operationId: watchFolder
      summary: Follow changes; the watch is live once the headers arrive
      parameters:
        - {name: recursive, in: query, schema: {type: boolean, default: false}}
      responses:
        "200":
          description: An event per change. A lost one is reported as an error event
          content:
            text/event-stream:
              schema:
                anyOf:
                  - type: object
                    required: [data]
                    properties:
                      event: {const: message}
                      data:
                        type: string
                        contentMediaType: application/json
                        contentSchema: {$ref: "#/components/schemas/Change"}
                  - $ref: "#/components/schemas/LastEvent"
        default: *error

  /sandboxes/{id}/code/run:
    parameters: *inSandbox
    post:
      operationId: runCode
      summary: Run code afresh, in the language's default context, or in a named one
      requestBody: &code
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                language: &language {type: [string, "null"], default: python, examples: [python, javascript, bash]}
                mode: {enum: [stateless, default-context, null], default: stateless}
                context_id: {type: [string, "null"], description: Not with the mode default-context}
                envs: *environment
                timeout: {type: [integer, "null"], minimum: 1, maximum: 2147483647, default: 30, description: Seconds}
            example: {code: 6 * 7}
      responses:
        "200":
          description: It ran. An exception is a non-zero exit_code, with the traceback in stderr
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CodeResult"}
        default: *error
  /sandboxes/{id}/code/stream:
    parameters: *inSandbox
    post:
      operationId: streamCode
      summary: Run code and follow its output; hanging up interrupts it
      requestBody: *code
      responses: *output
  /sandboxes/{id}/code/contexts:
    parameters: *inSandbox
    post:
      operationId: createContext
      summary: Start an interpreter whose variables persist
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {language: *language}}
      responses:
        "201": &context {$ref: "#/components/responses/Context"}
        default: *error
    get:
      operationId: listContexts
      summary: The contexts
      responses:
        "200":
          description: The list
          content:
            application/json:
              schema:
                type: object
                required: [contexts]
                properties:
                  contexts: {type: array, items: {$ref: "#/components/schemas/Context"}}
        default: *error
  /sandboxes/{id}/code/contexts/{context}:
    parameters: &inContext
      - *connection
      - *id
      - {name: context, in: path, required: true, schema: {type: string, minLength: 1}}
    delete:
      operationId: deleteContext
      summary: End a context
      responses: *ok
  /sandboxes/{id}/code/contexts/{context}/restart:
    parameters: *inContext
    post:
      operationId: restartContext
      summary: Give a context a fresh interpreter
      responses: {"200": *context, default: *error}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    Connection:
      name: X-Abx-Connection
      in: header
      description: Which provider and account to use, as unpadded base64url of JSON
      schema:
        type: string
        contentEncoding: base64url
        contentMediaType: application/json
        contentSchema: *bodyConnection
    Provider: {name: provider, in: path, required: true, schema: {$ref: "#/components/schemas/ProviderId"}}
    Id:
      name: id
      in: path
      required: true
      description: The provider's id of the sandbox, or PROVIDER:ID
      schema: {type: string, minLength: 1}
    Path:
      name: path
      in: query
      required: true
      description: In the sandbox; a relative one starts at its working directory
      schema: *path
      examples: {file: {value: notes.txt}, folder: {value: /tmp}}

  requestBodies:
    OnlyConnection:
      content:
        application/json:
          schema: {type: object, properties: {connection: *bodyConnection}}
    Command:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [cmd]
            properties:
              cmd: {type: string, minLength: 1, description: "With args, the program; without, a command line"}
              args: {type: [array, "null"], items: {type: string}}
              shell: {type: [boolean, "null"], default: false, description: Run the command line under sh -c}
              env: *environment
              cwd: *optionalString
              user: *optionalString
              timeout:
                type: [integer, "null"]
                minimum: 0
                maximum: 2147483647
                default: 60
                description: Seconds; 0 is none. At expiry the process tree is killed and the error is E3001
              stdin: {type: [boolean, "null"], default: false, description: Keep stdin open for the stdin routes}
              encoding: *encoding
              connection: *bodyConnection
          example: {cmd: echo out; echo err >&2}

  responses:
    Ok:
      description: Done
      content:
        application/json:
          schema: {type: object, additionalProperties: false, required: [ok], properties: {ok: {const: true}}}
    Error:
      description: api.md lists the status of each code
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Sandbox:
      description: The sandbox
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [sandbox_id, provider, url, status, info]
            properties:
              sandbox_id: {type: string}
              provider: {type: string}
              url: {type: string}
              status: {$ref: "#/components/schemas/Status"}
              info: {$ref: "#/components/schemas/SandboxInfo"}
    Context:
      description: The context
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Context"}
    Output:
      description: The first event carries the pid. The exit chunk and end come last, or else error does
      content:
        text/event-stream:
          schema:
            anyOf:
              - type: object
                required: [data]
                properties:
                  event: {const: message}
                  id: {type: string}
                  data:
                    type: string
                    contentMediaType: application/json
                    contentSchema: {$ref: "#/components/schemas/Chunk"}
              - $ref: "#/components/schemas/LastEvent"

  schemas:
    ProviderId: {type: string, minLength: 2, maxLength: 40, pattern: "^[a-z][a-z0-9]*(-[a-z0-9]+)*$"}
    CommandId: {type: string, maxLength: 80, pattern: "^[a-z][a-z0-9]*([.-][a-z0-9]+)*$"}
    Status: {enum: [creating, running, paused, stopping, stopped, error]}
    Encoding: {enum: [utf-8, base64, null], default: utf-8}
    Environment:
      type: [object, "null"]
      propertyNames: {pattern: "^[^=]+$"}
      additionalProperties: {type: string}
    Connection:
      type: [object, "null"]
      description: In a body, it replaces the header
      properties:
        provider: *optionalString
        provider_options: {type: [object, "null"]}
        environment: *environment
        api_key: *optionalString
        api_url: *optionalString
        domain: *optionalString
        region: *optionalString
        access_key_id: *optionalString
        access_key_secret: *optionalString
    Error:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error:
          type: object
          required: [type, code, message, suggestion, docs_url]
          properties:
            type: {type: string, description: The SDK's exception class}
            code: {type: string, pattern: "^E[0-9]{4}$"}
            message: {type: string, minLength: 1}
            suggestion: {type: string}
            docs_url: {type: string}
            stdout: {type: string, description: Of a command that had started}
            stderr: {type: string}
            truncated: {type: boolean}
    Provider:
      type: object
      additionalProperties: false
      required: [id, name, version, kind, trust, features, extensions, error]
      properties:
        id: {$ref: "#/components/schemas/ProviderId"}
        name: {type: string}
        version: {type: string}
        kind: {type: string}
        trust: {type: string}
        features: {type: array, items: {type: string}}
        extensions: {type: array, items: {type: string}}
        error: {type: [string, "null"], description: Why it cannot be used}
    Descriptor:
      type: object
      additionalProperties: false
      required: [id, description, description_zh, effect, idempotent, input_schema, output_schema]
      properties:
        id: {$ref: "#/components/schemas/CommandId"}
        description: {type: string}
        description_zh: {type: string}
        effect: {enum: [read, write, delete]}
        idempotent: {type: boolean}
        input_schema: {type: object}
        output_schema: {type: object}
    SandboxInfo:
      type: object
      additionalProperties: false
      required: [sandbox_id, template, status, started_at, end_at, timeout, metadata, region, cpu_count, memory_mb,
                 disk_size_mb, alias_name, envd_version, client_id, account_id, user_id, reported_domain, envd_url,
                 envd_access_token, lifecycle]
      properties:
        sandbox_id: {type: string}
        template: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        started_at: &optionalTime {type: [string, "null"], format: date-time}
        end_at: *optionalTime
        timeout: {type: integer, description: Seconds from start to end; 0 if unknown}
        metadata: &strings {type: object, additionalProperties: {type: string}}
        region: {type: string}
        cpu_count: &optionalInteger {type: [integer, "null"]}
        memory_mb: *optionalInteger
        disk_size_mb: *optionalInteger
        alias_name: *optionalString
        envd_version: *optionalString
        client_id: *optionalString
        account_id: *optionalString
        user_id: *optionalString
        reported_domain: *optionalString
        envd_url: *optionalString
        envd_access_token: *optionalString
        lifecycle: {type: [object, string, "null"]}
    Name: {type: string, maxLength: 64, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]*$"}
    Checkpoint:
      type: object
      additionalProperties: false
      required: [name, ref, created_at, size, sandbox_id, memory]
      properties:
        name: {type: string}
        ref: &ref {type: string, description: What the provider calls it}
        created_at: {type: string}
        size: &size {type: [integer, "null"], description: "Bytes, where the provider lists them"}
        sandbox_id: {type: string}
        memory: {type: boolean, description: Processes are kept as well as files}
    Template:
      type: object
      additionalProperties: false
      required: [name, ref, created_at, size, fingerprint, recipe]
      properties:
        name: {type: string}
        ref: *ref
        created_at: *optionalString
        size: *size
        fingerprint: *optionalString
        recipe: *optionalString
    Leftover:
      type: object
      additionalProperties: false
      required: [kind, id, reason, error]
      properties:
        kind: {type: string}
        id: {type: string}
        reason: {type: string}
        error: {type: [string, "null"], description: Why it could not be removed}
        in_use: {const: true, description: "A sandbox needs it, so it stays for now"}
    Endpoint:
      type: object
      additionalProperties: false
      required: [url, headers, provider_id, sandbox_id, port, authentication_audience, path_mode]
      properties:
        url: {type: string, format: uri}
        headers: *strings
        provider_id: {type: string}
        sandbox_id: {type: string}
        port: {type: integer}
        authentication_audience: {const: gateway}
        path_mode: {enum: [prefix, operation-signed]}
        expires_at: {type: string, format: date-time}
    Chunk:
      type: object
      additionalProperties: false
      required: [type, data, exit_code, pid, timestamp]
      properties:
        type: {enum: [stdout, stderr, exit, gap]}
        data: {type: string}
        exit_code: *optionalInteger
        pid: {type: [integer, string, "null"]}
        timestamp: &optionalNumber {type: [number, "null"]}
        stdout_bytes: {type: integer, description: "In a gap: how much output is no longer kept"}
        stderr_bytes: {type: integer}
        truncated: {const: true, description: "In an exit: the provider has cut the output"}
        text: {type: string, description: "In the exit of code: its value. This and the next three are as in CodeResult"}
        has_value: {type: boolean}
        state_lost: {type: boolean}
        output_files: {type: array}
    Change:
      type: object
      additionalProperties: false
      required: [type, path, old_path, timestamp]
      properties:
        type: {enum: [created, modified, deleted, renamed]}
        path: {type: string}
        old_path: *optionalString
        timestamp: *optionalNumber
    LastEvent:
      anyOf:
        - type: object
          required: [event, data]
          properties: {event: {const: end}, data: {const: "{}"}}
        - type: object
          required: [event, data]
          properties:
            event: {const: error}
            data:
              type: string
              contentMediaType: application/json
              contentSchema: {$ref: "#/components/schemas/Error"}
    FileInfo:
      type: object
      additionalProperties: false
      required: [name, path, type, size, modified, mode, symlink_target]
      properties:
        name: {type: string}
        path: {type: string}
        type: {enum: [file, directory]}
        size: {type: integer}
        modified: *optionalTime
        mode: *optionalInteger
        symlink_target: *optionalString
        owner: {type: string}
        group: {type: string}
    Context:
      type: object
      required: [contextId]
      properties:
        contextId: {type: string}
        language: {type: string}
        pending: {type: integer, description: Its unfinished runs}
    CodeResult:
      type: object
      additionalProperties: false
      required: [text, has_value, stdout, stderr, exit_code, execution_time, truncated, state_lost, output_files]
      properties:
        text: {type: string, description: "The last expression's value, or else stdout"}
        has_value: {type: boolean}
        state_lost: {type: boolean, description: The context's interpreter ended and was started afresh}
        stdout: {type: string}
        stderr: {type: string}
        exit_code: {type: integer}
        execution_time: {type: number}
        truncated: {type: boolean}
        output_files:
          type: array
          items:
            type: object
            required: [name, path, size, mime_type]
            properties:
              name: {type: string}
              path: {type: string}
              size: {type: integer}
              mime_type: {type: string}
