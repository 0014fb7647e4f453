#include "plugins/alicloud-express/managed_key.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "epp/tree.h"
#include "plugins/alicloud-express/pop.h"
#include "plugins/cloud/message.h"

#define RECORD_VERSION 1
#define RECORD_MAX (64 * KIB)
#define DAY_MS (INT64_C(86400) * 1000)
#define LIFETIME_MS (30 * DAY_MS)
#define DATA_DIR_TAIL "/providers/alicloud-express/data"
#define PREPARE "`abx provider command run alicloud-express api-key.prepare`"

static char *folder, *default_team;

struct key {
	const char *team;
	char *path;
	json_object *record; /* NULL if there is no file */
};

#define auto_key __attribute__((cleanup(key_release)))

static void
key_release(struct key *key)
{
	free_at(&key->path);
	js_release(&key->record);
}

/* The SDKs take a key only from this folder of the abx home. */
void
managed_key_configure(const char *data_dir, const char *team)
{
	size_t home_len = strlen(data_dir) - min_size(strlen(data_dir), strlen(DATA_DIR_TAIL));

	if (!streq(data_dir + home_len, DATA_DIR_TAIL))
		home_len = strlen(data_dir);
	folder = xformat("%.*s/credentials/alicloud-express", (int)home_len, data_dir);
	default_team = xstrdup(team);
}

static const char *
member(const struct key *key, const char *name)
{
	return js_as_string(js_get(key->record, name));
}

static int
suggest_removal(const struct key *key, struct abx_error *err)
{
	return error_suggest(err,
	    "Delete the key %.80s if `abx provider command run alicloud-express api-key.list` shows it. Then remove %s "
	    "and run api-key.prepare.",
	    member(key, "name") ?: "abx-managed-*", key->path);
}

static int
check_record(const struct key *key, struct abx_error *err)
{
	const char *text;
	int64_t version;

	if (js_read(
		key->record, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = RECORD_VERSION)) < 0)
		return -1;
	if (streq(member(key, "state") ?: "", "pending") && member(key, "api_key_id") == NULL)
		return error_set(err, ABX_CONFIG, "an earlier attempt to create the key may or may not have worked");
	return js_read(key->record, err, JS_FIELD("api_key_id", &text, .required = true),
	    JS_FIELD("api_key_value", &text, .required = true));
}

static int
load(struct key *key, const char *team, struct abx_error *err)
{
	if (pop_check_account(err) < 0)
		return -1;
	key->team = team ?: default_team;

	auto_json json_object *identity = js_strings(JS_CHOICES(pop.key_id, pop.region, key->team ?: "default"));
	size_t len;
	const char *name = js_print(identity, &len);
	key->path = xformat("%s/%s.json", folder, pop_sha256(name, len).text);

	auto_free char *text = read_file_at(AT_FDCWD, key->path, RECORD_MAX, &len);
	if (text == NULL)
		return errno == ENOENT ? 0 : error_errno(err, ABX_CONFIG, "cannot read %s", key->path);
	if ((key->record = js_parse(text, len, err)) != NULL && check_record(key, err) == 0)
		return 0;
	error_recode(err, ABX_CONFIG, "%s", key->path);
	return suggest_removal(key, err);
}

static int
save(const struct key *key, int dir, struct abx_error *err)
{
	auto_draft struct draft draft = DRAFT_NONE;
	size_t len;
	const char *text = js_print(key->record, &len);

	if (draft_open(&draft, dir, 0600) < 0 || write_all(draft.fd, text, len) < 0 || fsync(draft.fd) < 0 ||
	    draft_commit(&draft, strrchr(key->path, '/') + 1) < 0 || fsync(dir) < 0)
		return error_errno(err, ABX_CONFIG, "cannot write %s", key->path);
	return 0;
}

/* A key without an end never expires. */
static int64_t
time_left_ms(const struct key *key)
{
	int64_t end_ms;

	return iso_time_parse(member(key, "expire_time") ?: "", &end_ms) ? end_ms - wall_ms() : INT64_MAX;
}

/* Takes the service's word on when the key ends. */
static int
ask_about(struct key *key, struct cloud_request request, struct abx_error *err)
{
	request.path = "/api-keys/{}";
	request.args = CLOUD_ARGS(member(key, "api_key_id"));

	auto_json json_object *answer = pop_call(request, err);
	json_object *described = js_get(answer, "apiKey");
	if (answer == NULL) {
		error_wrap(err, "the managed API key");
		return err->code == ABX_NO_RESOURCE ? suggest_removal(key, err) : -1;
	}
	if (described == NULL)
		return error_set(err, ABX_PROVIDER, "the answer to %s describes no key", request.about);
	if (!streq(js_as_string(js_get(described, "status")) ?: "active", "active")) {
		error_set(err, ABX_BAD_KEY, "the managed API key %.80s is disabled", member(key, "api_key_id"));
		return error_suggest(err, "If that is a mistake, set its status to active with api-key.update.");
	}
	js_set(key->record, JS_REF("expire_time", js_get(described, "expireTime")));
	return 0;
}

static int
refresh(struct key *key, struct epp_call *call, struct abx_error *err)
{
	return ask_about(key, (struct cloud_request){ "GET", .about = "DescribeApiKey", .call = call }, err);
}

/* Unlike a creation, this needs no pending record: the next look at the key shows whether it took effect. */
static int
renew(struct key *key, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("expireTime", iso_time_format(wall_ms() + LIFETIME_MS).text));

	if (ask_about(key, (struct cloud_request){ "PUT", .about = "UpdateApiKey", .json = body }, err) < 0)
		return -1;
	return time_left_ms(key) > DAY_MS ? 0 : error_set(err, ABX_PROVIDER, "the managed API key was not renewed");
}

/* The record is pending while the outcome is unknown, so that no second key is ever made. */
static int
create(struct key *key, int dir, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	char tag[17];

	random_name(tag, sizeof(tag));

	auto_free char *name = xformat("abx-managed-%s", tag);
	auto_json json_object *body =
	    js_object(JS_STR("apiKeyName", name), JS_STR("expireTime", iso_time_format(wall_ms() + LIFETIME_MS).text),
		JS_OPTIONAL(JS_STR("teamID", key->team)));
	key->record = js_object(JS_INT("version", RECORD_VERSION), JS_STR("state", "pending"), JS_STR("name", name));
	if (save(key, dir, err) < 0)
		return -1;

	auto_json json_object *answer = pop_call(
	    (struct cloud_request){ "POST", "/api-keys", .about = "CreateApiKey", .json = body, .reply = &reply }, err);
	if (answer == NULL && (err->code == ABX_NETWORK || (reply.status / 100 == 4 && reply.status != 408))) {
		unlink(key->path);
		return -1;
	}

	const char *id, *value, *team;
	if (answer == NULL ||
	    (js_read(js_get(answer, "apiKey"), err, JS_FIELD("apiKeyID", &id, .required = true),
		 JS_FIELD("apiKeyValue", &value, .required = true), JS_FIELD("teamID", &team, .required = true)) < 0 &&
		error_recode(err, ABX_PROVIDER, "the answer to CreateApiKey") < 0))
		return suggest_removal(key, err);
	js_set(key->record, JS_STR("api_key_id", id), JS_STR("api_key_value", value), JS_STR("team_id", team),
	    JS_REF("expire_time", js_get(body, "expireTime")));
	return 0;
}

static json_object *
describe(struct key *key)
{
	js_set(key->record, JS_STR("secret_file", key->path));
	return take(&key->record);
}

json_object *
managed_key_prepare(const char *team, struct epp_call *call, struct abx_error *err)
{
	auto_key struct key key = { 0 };
	auto_fd int dir = tree_make(AT_FDCWD, folder, 0700) < 0 ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || flock(dir, LOCK_EX) < 0) {
		error_errno(err, ABX_CONFIG, "cannot lock %s", folder);
		return NULL;
	}
	if (load(&key, team, err) < 0 || (key.record == NULL ? create(&key, dir, err) : refresh(&key, call, err)) < 0 ||
	    (time_left_ms(&key) <= DAY_MS && renew(&key, err) < 0))
		return NULL;
	js_set(key.record, JS_STR("state", "ready"));
	return save(&key, dir, err) < 0 ? NULL : describe(&key);
}

static int
find_usable(struct key *key, const char *team, bool verify, struct epp_call *call, struct abx_error *err)
{
	if (load(key, team, err) < 0)
		return -1;
	if (key->record == NULL) {
		error_set(err, ABX_TRUST, "sandboxes need an API key, and none has been made for this AccessKey");
		return error_suggest(
		    err, "Run " PREPARE " to make one that lasts 30 days, or set ABX_SANDBOX_API_KEY.");
	}
	if ((verify || time_left_ms(key) <= 0) && refresh(key, call, err) < 0)
		return -1;
	if (time_left_ms(key) > 0)
		return 0;
	error_set(err, ABX_TRUST, "the managed API key expired at %.40s", member(key, "expire_time"));
	return error_suggest(err, "Run " PREPARE " to renew it.");
}

json_object *
managed_key_resolve(const char *team, struct epp_call *call, struct abx_error *err)
{
	auto_key struct key key = { 0 };

	return find_usable(&key, team, true, call, err) < 0 ? NULL : describe(&key);
}

int
managed_key_authorize(const struct cloud *, struct cloud_message *message, struct abx_error *err)
{
	/* The file is found by the AccessKey's id, which is no secret: one signed request proves the rest. */
	static atomic_bool verified;
	auto_key struct key key = { 0 };

	if (find_usable(&key, NULL, !verified, message->request->call, err) < 0)
		return -1;
	verified = true;

	auto_free char *value = xformat("Bearer %s", member(&key, "api_key_value"));
	return cloud_add_header(message, CLOUD_SECRET("Authorization", value), err);
}
