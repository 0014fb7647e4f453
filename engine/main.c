/* abx-engine, which `abx provider engine serve` becomes. */
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/api/router.h"
#include "engine/discovery.h"
#include "engine/home.h"
#include "engine/options.h"
#include "engine/server/listener.h"
#include "engine/state/quota.h"
#include "engine/store/sdk_entry.h"
#include "engine/supervisor/fifo.h"
#include "engine/supervisor/process.h"
#include "engine/system/log.h"
#include "engine/system/service.h"
#include "epp/text.h"

#define EXIT_USAGE 2
#define TOKEN_LENGTH 40
#define TOKEN_LENGTH_MIN 16
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/="
#define BLANKS " \t\r\n"
#define SWEEP_MIN_MS 250
#define SWEEP_MAX_MS 5000
#define PROVIDERS_EXIT_MS 3000

static struct {
	json_object *given;
	const char *token_file;
	int64_t idle_timeout_s, session_timeout_s, drain_timeout_s, port;
} options = { .idle_timeout_s = 900, .session_timeout_s = 600, .drain_timeout_s = 3 };

static struct watch sweep_timer;

static int
read_options(int argc, char **argv, struct abx_error *err)
{
#define KNOWN(option, value, help) { .name = (option), .has_arg = required_argument },
	static const struct option known[] = { SERVE_OPTIONS(KNOWN){ 0 } };
	int index, found;

	options.given = js_object();
	while ((found = getopt_long(argc, argv, "", known, &index)) == 0) {
		auto_free char *name = xformat("--%s", known[index].name);

		js_set(options.given, JS_STR(name, optarg));
	}
	if (found != -1 || optind < argc)
		return error_set(err, ABX_BAD_VALUE, "bad arguments");
	if (js_read_text(options.given, err, JS_FIELD("--idle-timeout", &options.idle_timeout_s, .max = INT32_MAX),
		JS_FIELD("--session-timeout", &options.session_timeout_s, .min = 1, .max = INT32_MAX),
		JS_FIELD("--drain-timeout", &options.drain_timeout_s, .max = INT32_MAX),
		JS_FIELD("--port", &options.port, .max = UINT16_MAX), JS_FIELD("--token-file", &options.token_file),
		JS_FIELD("--default-memory", &quota.default_memory_mb, .min = 1, .max = INT32_MAX),
		JS_FIELD("--max-memory", &quota.max_memory_mb, .min = 1, .max = INT32_MAX),
		JS_FIELD("--default-lifetime", &quota.default_lifetime_s, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("--max-lifetime", &quota.max_lifetime_s, .min = 1, .max = INT32_MAX),
		JS_FIELD("--max-sandboxes", &quota.max_sandboxes, .min = 1, .max = INT32_MAX)) < 0)
		return -1;
	return quota_settle(err);
}

static int
choose_token(struct engine_record *record, struct abx_error *err)
{
	auto_free char *path = options.token_file != NULL ? xstrdup(options.token_file) : service_token_file();
	auto_free char *text = path != NULL ? read_file_at(AT_FDCWD, path, KIB, NULL) : NULL;

	if (path == NULL) {
		random_name(record->token, TOKEN_LENGTH + 1);
		return 0;
	}
	if (text == NULL) {
		error_errno(err, ABX_CONFIG, "cannot read the token from %s", path);
		return error_suggest(err, "Make it a file that the engine's user may read.");
	}

	const char *token = text + strspn(text, BYTE_ORDER_MARK BLANKS);
	size_t len = strspn(token, TOKEN_CHARACTERS);
	if (len < TOKEN_LENGTH_MIN || len >= sizeof(record->token) ||
	    token[len + strspn(token + len, BLANKS)] != '\0') {
		error_set(err, ABX_CONFIG, "the token in %s must be %d to %zu letters, digits and -._~+/=", path,
		    TOKEN_LENGTH_MIN, sizeof(record->token) - 1);
		return error_suggest(err, "Make one with `openssl rand -hex 20`.");
	}
	memcpy(record->token, token, len);
	return 0;
}

/* Whoever started the engine may have left it anything: descriptors, signals, a folder about to be deleted. */
static void
settle_process(void)
{
	sigset_t none;

	close_all_but(service_listener(), -1);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(022);
	raise_open_files();
}

static void
stop(void *)
{
	loop_break();
}

static void
sweep(void *)
{
	int64_t idle_ms = options.idle_timeout_s * 1000, session_ms = options.session_timeout_s * 1000;
	int64_t period_ms = (idle_ms > 0 && idle_ms < session_ms ? idle_ms : session_ms) / 10;

	session_sweep(session_ms);
	account_sweep(session_ms);
	malloc_trim(0); /* so that one large request does not keep its memory */
	if (idle_ms > 0 && http_idle_ms() >= idle_ms)
		loop_break();
	timer_start(&sweep_timer, period_ms < SWEEP_MIN_MS ? SWEEP_MIN_MS : (int64_t)min_size(period_ms, SWEEP_MAX_MS));
}

static void
shut_down(void)
{
	static struct watch patience;

	service_stopping();
	watch_stop(&sweep_timer);
	timer_init(&patience, stop, NULL);
	timer_start(&patience, options.drain_timeout_s * 1000);
	http_drain(stop);
	loop_run();

	size_t cut = http_exchanges();
	http_close();
	fifo_remove_folder();
	log_event(LOG_NOTICE, "engine_stop", LOG_NUMBER("pid", getpid()), LOG_NUMBER("requests_cut", (int64_t)cut));
	/* The next engine may start while the providers are still closing. */
	discovery_withdraw();

	child_close_all();
	process_when_none(stop);
	timer_start(&patience, PROVIDERS_EXIT_MS);
	loop_run();
}

static int
serve(struct abx_error *err)
{
	static struct engine_record record;
	static struct watch stop_signals[3];

	if (choose_token(&record, err) < 0)
		return -1;
	if (chdir("/") < 0)
		return error_errno(err, ABX_INTERNAL, "cannot change to /");
	loop_init();
	process_init();
	for (size_t i = 0; i < countof(stop_signals); i++) {
		watch_init(&stop_signals[i], (int[]){ SIGTERM, SIGINT, SIGHUP }[i], EV_SIGNAL, stop, NULL);
		watch_set(&stop_signals[i], true);
	}

	/* Before clients can find this engine.  A stale entry is no reason not to serve. */
	if (sdk_entry_refresh_all(err) < 0)
		fprintf(stderr, "abx-engine: %s\n", err->msg);

	int listener = service_listener() >= 0 ? service_listener() : listener_open((int)options.port, err);
	record.pid = getpid();
	if (listener < 0 || (record.port = router_serve(listener, record.token, err)) < 0 ||
	    discovery_publish(&record, err) < 0)
		return -1;
	printf("abx engine listening on http://" ENGINE_HOST ":%d (pid %d, " ENGINE_PROTOCOL ")\n", record.port,
	    record.pid);
	fflush(stdout);
	log_open();
	log_event(LOG_NOTICE, "engine_start", LOG_NUMBER("pid", record.pid), LOG_TEXT("version", PACKAGE_VERSION),
	    LOG_NUMBER("port", record.port));
	fifo_remove_folder();
	service_ready();

	timer_init(&sweep_timer, sweep, NULL);
	sweep(NULL);
	loop_run();
	shut_down();
	return 0;
}

static int
claim_and_serve(struct abx_error *err)
{
	struct engine_record other;
	int claimed = home_init(err) < 0 ? -1 : discovery_claim(service_is_managed(), &other, err);

	if (claimed == 0)
		printf(
		    "an abx engine is already running on http://" ENGINE_HOST ":%d (pid %d)\n", other.port, other.pid);
	if (claimed <= 0)
		return claimed;
	if (serve(err) == 0)
		return 0;
	discovery_withdraw();
	return -1;
}

int
main(int argc, char **argv)
{
	struct abx_error err;

	if (read_options(argc, argv, &err) < 0) {
		fprintf(stderr, "abx-engine: %s\nSee `abx provider engine serve --help`.\n", err.msg);
		return EXIT_USAGE;
	}
	settle_process();
	if (claim_and_serve(&err) < 0) {
		fprintf(stderr, "abx-engine: %s\n%s\n", err.msg, error_suggestion(&err));
		return error_kinds[err.code].exit_status;
	}
	return 0;
}
