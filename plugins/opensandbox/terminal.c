#include "plugins/opensandbox/terminal.h"

#include "epp/text.h"
#include "plugins/opensandbox/driver.h"

#define REPLAY_OFFSET_SIZE 8

/*
 * execd loses the status of a death by signal, and whatever is unread when its own child ends.  It also runs with
 * SIGINT ignored, which no shell can undo; GNU's env can.
 */
#define LAUNCHER \
	"trap : INT QUIT; export TERM=" TERMINAL_TYPE " LANG=${LANG:-C.UTF-8}; " \
	"$(env --default-signal=INT echo env --default-signal=INT 2>/dev/null) %s; status=$?; sleep 0.1; exit $status"

enum { FRAME_INPUT, FRAME_OUTPUT, FRAME_ERRORS, FRAME_REPLAY };

static const struct cloud *
cloud_of(const struct terminal_link *link)
{
	return &container_of(link->shell, struct execd, shell)->cloud;
}

static int
resize(struct terminal_link *link, json_object *size, struct abx_error *err)
{
	auto_json json_object *order = js_copy(size);
	size_t len;

	js_set(order, JS_STR("type", "resize"));

	const char *text = js_print(order, &len);
	return cloud_websocket_send(link->websocket, CLOUD_WEBSOCKET_TEXT, text, len, err);
}

/* For an image without GNU's env: execd catches SIGINT while a command runs, so a shell started then gets it too. */
static int
revive_interrupts(const struct shell *shell, struct abx_error *err)
{
	void *job = driver.start(shell, &(struct shell_job){ .argv = CLOUD_ARGS("sleep", "2") }, err);

	if (job == NULL)
		return -1;
	driver.release(job);
	return 0;
}

/* A session outlives its WebSocket and must be deleted, so its making cannot be cancelled. */
static int
open_session(
    struct terminal_link *link, const char *program, json_object *size, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf word = { 0 };
	const char *id;

	if (revive_interrupts(link->shell, err) < 0)
		return -1;
	text_add_shell_word(&word, program ?: "bash");

	auto_free char *command = xformat(LAUNCHER, buf_text(&word));
	auto_json json_object *body = js_object(JS_STR("command", command));
	auto_json json_object *session =
	    cloud_json(cloud_of(link), &(struct cloud_request){ "POST", "/pty", .json = body }, err);
	if (cloud_expect(cloud_of(link), session, err, JS_FIELD("session_id", &id, .required = true)) < 0)
		return -1;
	link->given_id = xstrdup(id);
	link->websocket = cloud_websocket_open(
	    cloud_of(link), &(struct cloud_request){ "GET", "/pty/{}/ws", CLOUD_ARGS(id), .call = call }, NULL, err);
	return link->websocket != NULL ? resize(link, size, err) : -1;
}

static void
delete_session(struct terminal_link *link)
{
	struct abx_error ignored;

	if (link->given_id != NULL)
		cloud_send(cloud_of(link),
		    &(struct cloud_request){ "DELETE", "/pty/{}", .args = CLOUD_ARGS(link->given_id) }, &ignored);
}

static size_t
measure_head(struct js_bytes frame)
{
	return frame.data[0] == FRAME_REPLAY ? 1 + REPLAY_OFFSET_SIZE : 1;
}

const struct terminal_driver terminal_driver = {
	.open = open_session,
	.resize = resize,
	.exit_code_key = "exit_code",
	.end = delete_session,
	.keys_head = { (const char[]){ FRAME_INPUT }, 1 },
	.measure_head = measure_head,
};
