#include "cli/mcp/fleet.h"

#include <bsd/sys/queue.h>

#include "cli/http.h"
#include "cli/sandbox.h"
#include "cli/transfer.h"

#define UNRENEWABLE_LIFETIME_S 3600

struct member {
	TAILQ_ENTRY(member) entry;
	struct connection connection;
	struct lease lease;
	bool retained;
};

static struct {
	const struct connection *provider;
	const struct invocation *inv;
	struct strv uploads;
	pthread_mutex_t adding; /* held while a sandbox is made, so that first uses agree on one; guards inv's JSON */
	pthread_mutex_t lock;   /* of the members */
	TAILQ_HEAD(member_list, member) members;
} fleet = { .adding = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER };

int
fleet_open(const struct connection *provider, const struct invocation *inv, struct abx_error *err)
{
	fleet.provider = provider;
	fleet.inv = inv;
	TAILQ_INIT(&fleet.members);
	return upload_plan(&fleet.uploads, inv, err);
}

static void
member_free(struct member *member)
{
	worker_stop(&member->lease.worker);
	connection_release(&member->connection);
	free(member);
}

static void
discard(void *arg)
{
	sandbox_discard(arg);
}

/* All at once, since a client allows its server only a few seconds to exit. */
void
fleet_close(void)
{
	struct member *member, *next;
	struct abx_error err;

	TAILQ_FOREACH (member, &fleet.members, entry) {
		worker_stop(&member->lease.worker);
		if (!member->retained && worker_start(&member->lease.worker, discard, &member->connection, &err) < 0)
			sandbox_discard(&member->connection);
	}
	TAILQ_FOREACH_SAFE (member, &fleet.members, entry, next)
		member_free(member);
	strv_release(&fleet.uploads);
}

json_object *
fleet_ids(void)
{
	json_object *ids = js_array();
	const struct member *member;

	pthread_mutex_lock(&fleet.lock);
	TAILQ_FOREACH (member, &fleet.members, entry)
		js_append(ids, js_string(member->connection.sandbox_id));
	pthread_mutex_unlock(&fleet.lock);
	return ids;
}

static int
furnish(struct member *member, const char *template, struct abx_error *err)
{
	struct connection *connection = &member->connection;
	bool renewable = connection_has(connection, EPP_TIMEOUT);

	member->lease = (struct lease){ .connection = connection,
		.seconds = flag_int(fleet.inv, "lease", renewable ? EPP_LIFETIME_DEFAULT_S : UNRENEWABLE_LIFETIME_S) };
	if (sandbox_create(connection, fleet.inv, template, member->lease.seconds, NULL, err) < 0)
		return -1;
	if (lease_start(&member->lease, err) == 0 && upload_planned(connection, &fleet.uploads, err) == 0 &&
	    interrupt_check(err) == 0)
		return 0;
	sandbox_discard(connection);
	return -1;
}

static int
add(struct connection *connection, const char *template, struct abx_error *err)
{
	auto_json json_object *ids = fleet_ids();

	if (js_count(ids) >= FLEET_MAX) {
		error_set(err, ABX_QUOTA, "this server has its limit of %d sandboxes", FLEET_MAX);
		return error_suggest(err, "Delete one with kill_sandbox.");
	}

	struct member *member = xalloc(sizeof(*member));
	member->connection = connection_borrow(fleet.provider);
	if (furnish(member, template != NULL ? template : flag_text(fleet.inv, "template", NULL), err) < 0) {
		member_free(member);
		return -1;
	}
	connection_select(connection, member->connection.sandbox_id);
	pthread_mutex_lock(&fleet.lock);
	TAILQ_INSERT_TAIL(&fleet.members, member, entry);
	pthread_mutex_unlock(&fleet.lock);
	return 0;
}

int
fleet_add(struct connection *connection, const char *template, struct abx_error *err)
{
	pthread_mutex_lock(&fleet.adding);
	int status = add(connection, template, err);
	pthread_mutex_unlock(&fleet.adding);
	return status;
}

static bool
select_newest(struct connection *connection)
{
	pthread_mutex_lock(&fleet.lock);
	const struct member *newest = TAILQ_LAST(&fleet.members, member_list);
	if (newest != NULL)
		connection_select(connection, newest->connection.sandbox_id);
	pthread_mutex_unlock(&fleet.lock);
	return newest != NULL;
}

int
fleet_select_newest(struct connection *connection, bool may_add, struct abx_error *err)
{
	if (select_newest(connection))
		return 0;
	if (!may_add) {
		error_set(err, ABX_BAD_VALUE, "this server has no sandbox");
		return error_suggest(err, "Give a sandbox_id, or call create_sandbox.");
	}
	pthread_mutex_lock(&fleet.adding);
	int status = select_newest(connection) ? 0 : add(connection, NULL, err);
	pthread_mutex_unlock(&fleet.adding);
	return status;
}

/* With the lock held. */
static struct member *
find(const char *id)
{
	struct member *member;

	TAILQ_FOREACH (member, &fleet.members, entry)
		if (streq(member->connection.sandbox_id, id))
			break;
	return member;
}

static bool
is_leased(const struct member *member)
{
	return member != NULL && member->lease.worker.work != NULL;
}

bool
fleet_keeps_alive(const char *id)
{
	pthread_mutex_lock(&fleet.lock);
	bool leased = is_leased(find(id));
	pthread_mutex_unlock(&fleet.lock);
	return leased;
}

/* The lease stops first, or a renewal could undo the deadline. */
int
fleet_set_deadline(const struct connection *connection, int64_t seconds, bool retained, struct abx_error *err)
{
	/* A lifetime that cannot be changed is no reason to delete what was to be retained. */
	bool only_retains = retained && !connection_has(connection, EPP_TIMEOUT);
	struct abx_error ignored;

	pthread_mutex_lock(&fleet.lock);
	struct member *member = find(connection->sandbox_id);
	bool was_leased = is_leased(member);
	if (was_leased)
		worker_stop(&member->lease.worker);

	int status = only_retains ? 0 : sandbox_renew(connection, seconds, GRACE_START_MS, err);
	if (status < 0 && was_leased)
		lease_start(&member->lease, &ignored);
	if (status == 0 && member != NULL)
		member->retained |= retained;
	pthread_mutex_unlock(&fleet.lock);
	return status;
}

bool
fleet_forget(const char *id)
{
	pthread_mutex_lock(&fleet.lock);
	struct member *member = find(id);
	if (member != NULL)
		TAILQ_REMOVE(&fleet.members, member, entry);
	pthread_mutex_unlock(&fleet.lock);
	if (member == NULL)
		return false;
	member_free(member);
	return true;
}
