/* The options of `abx provider engine serve`, for the engine to read and the CLI to describe and pass on. */
#pragma once

/* X(name, what its value is called, help) */
#define SERVE_OPTIONS(X) \
	X("idle-timeout", "S", "Exit after this long without a request; 0 is never (default: 900)") \
	X("session-timeout", "S", "Close a session that is unused this long (default: 600)") \
	X("drain-timeout", "S", "On a stop, give open requests this long to end (default: 3)") \
	X("port", "PORT", "The port on 127.0.0.1 (default: any free one)") \
	X("token-file", "FILE", "Take the token from this file (default: a random one)") \
	X("default-memory", "MB", "For a sandbox that asks for none (default: the maximum)") \
	X("max-memory", "MB", "The most that a sandbox may ask for (default: no limit)") \
	X("default-lifetime", "S", "For a sandbox that asks for none (default: 300)") \
	X("max-lifetime", "S", "The longest that a sandbox may live, renewals included (default: no limit)") \
	X("max-sandboxes", "N", "How many may live at once (default: no limit)")
