#include "engine/supervisor/session.h"

static RB_HEAD(session_tree, session) sessions;
static size_t count;

static int
compare_sessions(const struct session *a, const struct session *b)
{
	uintptr_t first = (uintptr_t)a->account, second = (uintptr_t)b->account;

	return first != second ? (first > second) - (first < second) : strcmp(a->sandbox_id, b->sandbox_id);
}

RB_FUNCTIONS(session_tree, session, entry, compare_sessions)

static void
session_free(struct session *session)
{
	RB_REMOVE(session_tree, &sessions, session);
	count--;
	op_cancel(&session->connect);
	child_release(&session->child);
	hybrid_forget(&session->envd, session->account->launch.settings.secrets);
	account_release(&session->account);
	free(session->sandbox_id);
	free(session);
}

struct session *
session_find(struct account *account, const char *sandbox_id)
{
	struct session key = { .account = account, .sandbox_id = (char *)sandbox_id };
	struct session *session = RB_FIND(session_tree, &sessions, &key);

	if (session != NULL)
		session->references++;
	return session;
}

struct session *
session_get(struct account *account, const char *sandbox_id)
{
	struct session *session = session_find(account, sandbox_id);

	if (session != NULL)
		return session;
	session = xalloc(sizeof(*session));
	session->account = account_ref(account);
	session->child = account_session_child(account);
	session->sandbox_id = xstrdup(sandbox_id);
	session->references = 1;
	TAILQ_INIT(&session->waiters);
	RB_INSERT(session_tree, &sessions, session);
	count++;
	return session;
}

void
session_release(struct session **slot)
{
	struct session *session = take(slot);

	if (session == NULL)
		return;
	session->used_ms = monotonic_ms();
	if (--session->references == 0 && session->generation == 0)
		session_free(session);
}

static void
mark_connected(struct session *session, json_object *record)
{
	hybrid_note(&session->envd, record, session->account->launch.settings.secrets);
	session->generation = session->child->generation;
	session->connects++;
}

void
session_adopt(struct account *account, json_object *record, struct child *child)
{
	struct session *session = session_get(account, js_as_string(js_get(record, "sandbox_id")));

	/* If the provider reused an id that requests are still working on, they keep their child. */
	if (session->references == 1 && !session->connecting) {
		child_ref(child);
		child_release(&session->child);
		session->child = child;
		mark_connected(session, record);
	}
	session_release(&session);
}

static void
wake_waiters(struct session *session, json_object *record, const struct abx_error *err)
{
	session->connecting = false;
	session->references++;
	op_queue_finish(&session->waiters, record, err);
	session_release(&session);
}

static void send_connect(struct session *session);

static void
on_connected(json_object *record, const struct abx_error *err, void *arg)
{
	struct session *session = arg;
	struct child *child = session->child;

	if (err == NULL)
		mark_connected(session, record);
	if (err != NULL && err->code == ABX_UNSUPPORTED && !session->asked_by_get) {
		child->lacks_connect = true;
		send_connect(session);
	} else {
		wake_waiters(session, record, err);
	}
}

static void
send_connect(struct session *session)
{
	struct child *child = session->child;
	auto_json json_object *params = js_object(JS_STR("sandbox_id", session->sandbox_id));

	session->generation = 0;
	session->asked_by_get = child->lacks_connect;
	rpc_call(child->peer, &session->connect, child->lacks_connect ? "sandbox.get" : "sandbox.connect", params,
	    child_call_timeout_ms(child), on_connected, session);
}

static void
on_child(json_object *, const struct abx_error *err, void *arg)
{
	struct session *session = arg;

	if (err == NULL && session->generation != session->child->generation)
		send_connect(session);
	else
		wake_waiters(session, NULL, err);
}

void
session_await(struct session *session, struct op *op, op_done_fn *done, void *arg)
{
	if (session->generation == session->child->generation && child_ready(session->child)) {
		done(NULL, NULL, arg);
		return;
	}
	op_queue_add(&session->waiters, op, done, arg);
	if (!session->connecting) {
		session->connecting = true;
		child_await(session->child, &session->connect, on_child, session);
	}
}

bool
session_knows_envd(const struct session *session)
{
	return session->envd != NULL && session->generation != 0;
}

void
session_forget(struct session *session)
{
	session->generation = 0;
}

void
session_sweep(int64_t idle_ms)
{
	struct session *session, *next;

	RB_FOREACH_SAFE (session, session_tree, &sessions, next)
		if (session->references == 0 && monotonic_ms() - session->used_ms >= idle_ms)
			session_free(session);
}

size_t
session_count(void)
{
	return count;
}
