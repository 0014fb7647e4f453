/* Limits, the network and secrets: each only where the provider accepts or declares it. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "cli/contract/cases.h"
#include "cli/contract/host.h"

#define MEMORY_LIMIT_MB 128
#define SECRET_MIN 8 /* a shorter one could turn up by chance */

/* POSIX has no tool for TCP. */
#define CONNECT_SCRIPT \
	"if command -v bash; then bash -c ': >/dev/tcp/127.0.0.1/'$PORT; " \
	"elif command -v nc; then nc -w 1 127.0.0.1 $PORT </dev/null; else exit 99; fi; true"

static void
test_memory_limit_is_enforced_or_refused(void)
{
	json_object *record = NULL;
	int64_t granted_mb = MEMORY_LIMIT_MB;
	struct abx_error ignored;

	if (FAILS(record = box_create(JS_INT("memory", MEMORY_LIMIT_MB)))) {
		/* It must be the limit that was refused, and not every sandbox. */
		box_call("GET", "");
		return;
	}
	js_read(js_get(record, "info"), &ignored, JS_FIELD("memory_mb", &granted_mb));
	if (granted_mb > MEMORY_LIMIT_MB)
		trial_skip("the provider says that it rounded the limit up");

	json_object *result =
	    box_run(trial_format("exec dd if=/dev/zero of=/dev/null bs=%dk count=1", 2 * MEMORY_LIMIT_MB * 1024));
	CHECK(!member_is(result, "exit_code", "0"), "a limit of %d MB was accepted, and a command took twice that",
	    MEMORY_LIMIT_MB);
	CHECK(strcasestr(member_text(result, "stderr"), "memory") != NULL, "stderr does not say that memory ran out");
}

static int
listen_on_loopback(int *ret_port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&address, len) == 0 && listen(fd, 1) == 0 &&
		getsockname(fd, (struct sockaddr *)&address, &len) == 0,
	    "cannot listen on the loopback: %s", strerror(errno));
	*ret_port = ntohs(address.sin_port);
	return fd;
}

static void
test_network_keeps_the_host_out_of_reach(void)
{
	const struct config_field *field = manifest_field(rig.manifest, "network");
	int port;

	if (field == NULL || !js_contains(field->choices, "none")) {
		trial_skip("there is no option network with the choice none");
		return;
	}
	/* A provider without "internet" only passes on its vendor's switch, and may keep the vendor's default. */
	CHECK(streq(js_as_text(field->fallback), "none") || !js_contains(field->choices, "internet"),
	    "the default of the option network is not none");

	json_object *chosen = js_get(js_get(rig.settings, "provider_options"), "network") ?: field->fallback;
	if (streq(js_as_text(chosen), "unrestricted"))
		trial_skip("the network is unrestricted");

	auto_fd int listener = listen_on_loopback(&port);
	if (member_is(box_run(trial_format("PORT=%d; " CONNECT_SCRIPT, port)), "exit_code", "99"))
		trial_skip("the sandbox has neither bash nor nc");

	auto_fd int visitor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	CHECK(visitor < 0, "the sandbox connected to this machine's loopback");
}

/* Connect with the marker in each secret field, or only in those that the user left unset. */
static void
plant_secret(const char *marker, bool everywhere)
{
	json_object *options = js_copy(js_get(rig.settings, "provider_options"));
	json_object *settings = trial_keep(js_copy(rig.settings));
	bool has_secret = false;

	for (size_t i = 0; i < rig.manifest->field_count; i++) {
		const struct config_field *field = &rig.manifest->fields[i];

		has_secret |= field->secret;
		if (field->secret && (everywhere || !js_has(options, field->key)))
			js_set(options, JS_STR(field->key, marker));
	}
	js_set(settings, JS_OWN("provider_options", options));
	if (!has_secret && (everywhere || !js_has(settings, "api_key")))
		trial_skip("no secret field is declared");
	box_connect_with(settings);
}

/* The engine masks a secret's exact text, so this finds one that the provider has quoted in another case. */
static void
test_secret_options_are_redacted_from_errors(void)
{
	const char *marker = trial_format("Secret%s", box_run_name());

	plant_secret(marker, true);
	box_select("does-not-exist-0000");
	CHECK(FAILS(box_call("POST", "/connect")), "connecting to an unknown id succeeded");
	CHECK(strcasestr(trial.error.msg, marker) == NULL && strcasestr(trial.error.suggestion, marker) == NULL,
	    "the error holds the secret");
}

static void
test_secrets_stay_out_of_argv_and_environment(void)
{
	const char *marker = trial_format("Hidden%s", box_run_name());
	json_object *secrets = trial_keep(js_strings(JS_CHOICES(marker)));
	auto_stream struct stream stream = { 0 };

	js_foreach (secret, rig.secrets)
		if (strlen(js_as_text(secret)) >= SECRET_MIN)
			js_append(secrets, js_ref(secret));
	plant_secret(marker, false);
	/* A made-up secret may be refused, and the provider's processes are still worth a look. */
	if (!FAILS(box_create())) {
		stream = stream_start("env");
		stream_finish(&stream);
	}

	json_object *processes = host_provider_trees();
	js_foreach (item, secrets) {
		const char *secret = js_as_text(item);

		CHECK(strstr(buf_text(&stream.out), secret) == NULL, "a secret is in the environment of commands");
		CHECK(!host_shows(processes, "cmdline", secret), "a secret is in the arguments of a process");
		CHECK(!host_shows(processes, "environ", secret), "a secret is in the environment of a process");
	}
}

const struct contract_case isolation_cases[] = {
	PROMISED(test_memory_limit_is_enforced_or_refused, NEEDS_COMMANDS),
	PROMISED(test_network_keeps_the_host_out_of_reach, NEEDS_COMMANDS),
	REQUIRED(test_secret_options_are_redacted_from_errors, EPP_LIFECYCLE),
	PROMISED(test_secrets_stay_out_of_argv_and_environment, NEEDS_COMMANDS),
	{ 0 },
};
