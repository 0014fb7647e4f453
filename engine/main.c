/* abx-engine, which `abx provider engine serve` becomes. */
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/discovery.h"
#include "engine/fifo.h"
#include "engine/home.h"
#include "engine/log.h"
#include "engine/process.h"
#include "engine/router.h"
#include "engine/sdk_entry.h"

#define USAGE "usage: abx provider engine serve [--idle-timeout SECONDS] [--session-timeout SECONDS] [--port PORT]"
#define EXIT_USAGE 2
#define TOKEN_LENGTH 40
#define SWEEP_MIN_MS 250
#define SWEEP_MAX_MS 5000
#define PROVIDERS_EXIT_MS 3000

static struct {
	int64_t idle_timeout_s, session_timeout_s, port;
} options = { .idle_timeout_s = 900, .session_timeout_s = 600 };

static struct watch sweep_timer;

static int
read_options(int argc, char **argv, struct abx_error *err)
{
	static const struct option known[] = {
		{ .name = "idle-timeout", .has_arg = required_argument },
		{ .name = "session-timeout", .has_arg = required_argument },
		{ .name = "port", .has_arg = required_argument },
		{ 0 },
	};
	auto_json json_object *given = js_object();
	int index, found;

	while ((found = getopt_long(argc, argv, "", known, &index)) == 0)
		js_set(given, JS_STR(known[index].name, optarg));
	if (found != -1 || optind < argc)
		return error_set(err, ABX_BAD_VALUE, "bad arguments");
	return js_read_text(given, err, JS_FIELD("idle-timeout", &options.idle_timeout_s, .max = INT32_MAX),
	    JS_FIELD("session-timeout", &options.session_timeout_s, .min = 1, .max = INT32_MAX),
	    JS_FIELD("port", &options.port, .max = UINT16_MAX));
}

/* Whoever started the engine may have left it anything: descriptors, signals, a folder about to be deleted. */
static void
settle_process(void)
{
	sigset_t none;

	closefrom(STDERR_FILENO + 1);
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

	watch_stop(&sweep_timer);
	http_close();
	fifo_remove_folder();
	log_line("engine %d stopped", getpid());
	/* The next engine may start while the providers are still closing. */
	discovery_withdraw();

	child_close_all();
	process_when_none(stop);
	timer_init(&patience, stop, NULL);
	timer_start(&patience, PROVIDERS_EXIT_MS);
	loop_run();
}

static int
serve(struct abx_error *err)
{
	static struct engine_record record;
	static struct watch stop_signals[3];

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

	record.pid = getpid();
	random_name(record.token, TOKEN_LENGTH + 1);
	if ((record.port = router_listen((int)options.port, record.token, err)) < 0 ||
	    discovery_publish(&record, err) < 0)
		return -1;
	printf("abx engine listening on http://" ENGINE_HOST ":%d (pid %d, " ENGINE_PROTOCOL ")\n", record.port,
	    record.pid);
	fflush(stdout);
	log_open();
	log_line("engine %d started, version " PACKAGE_VERSION, record.pid);
	fifo_remove_folder();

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
	int claimed = home_init(err) < 0 ? -1 : discovery_claim(&other, err);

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
		fprintf(stderr, "abx-engine: %s\n" USAGE "\n", err.msg);
		return EXIT_USAGE;
	}
	settle_process();
	if (claim_and_serve(&err) < 0) {
		fprintf(stderr, "abx-engine: %s\n%s\n", err.msg, error_suggestion(&err));
		return error_kinds[err.code].exit_status;
	}
	return 0;
}
