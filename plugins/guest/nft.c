#include "plugins/guest/nft.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#define TABLE "abx"

/* Netlink's attributes */

static void
put(struct buf *out, int type, const void *bytes, size_t len)
{
	buf_add(out, &(struct nlattr){ NLA_HDRLEN + len, type }, NLA_HDRLEN);
	buf_add(out, bytes, len);
	buf_add(out, "\0\0\0", NLA_ALIGN(len) - len);
}

static void
put_number(struct buf *out, int type, uint32_t number)
{
	put(out, type, &(uint32_t){ htonl(number) }, sizeof(number));
}

static void
put_text(struct buf *out, int type, const char *text)
{
	put(out, type, text, strlen(text) + 1);
}

/* Empties inner. */
static void
put_nested(struct buf *out, int type, struct buf *inner)
{
	put(out, type | NLA_F_NESTED, inner->data, inner->len);
	buf_release(inner);
}

static void
put_value(struct buf *out, int type, const void *bytes, size_t len)
{
	struct buf value = { 0 };

	put(&value, NFTA_DATA_VALUE, bytes, len);
	put_nested(out, type, &value);
}

/* Messages */

static void
add_message(struct buf *batch, int type, int flags, struct nfgenmsg about, const struct buf *fields)
{
	struct nlmsghdr head = { NLMSG_LENGTH(sizeof(about) + fields->len), type,
		.nlmsg_flags = NLM_F_REQUEST | flags };

	buf_add(batch, &head, sizeof(head));
	buf_add(batch, &about, sizeof(about));
	buf_add(batch, fields->data, fields->len);
}

/* Each change is a transaction of its own, so that no number of rules outgrows the socket.  Empties fields. */
static void
commit(struct nft *nft, enum nf_tables_msg_types change, struct buf *fields)
{
	struct nfgenmsg subsystem = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };
	auto_buf struct buf batch = { 0 };
	struct {
		struct nlmsghdr head;
		struct nlmsgerr outcome;
	} answer;

	add_message(&batch, NFNL_MSG_BATCH_BEGIN, 0, subsystem, &(struct buf){ 0 });
	add_message(&batch, NFNL_SUBSYS_NFTABLES << 8 | change, NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK,
	    (struct nfgenmsg){ .nfgen_family = NFPROTO_INET }, fields);
	add_message(&batch, NFNL_MSG_BATCH_END, 0, subsystem, &(struct buf){ 0 });
	buf_release(fields);
	if (nft->failure != 0)
		return;
	/* The kernel has answered by the time that the write returns. */
	if (write_all(nft->fd, batch.data, batch.len) < 0 || recv(nft->fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		nft->failure = errno;
	else
		nft->failure = answer.head.nlmsg_type == NLMSG_ERROR ? -answer.outcome.error : EPROTO;
}

void
nft_begin(struct nft *nft)
{
	struct buf fields = { 0 };

	*nft = (struct nft){ .fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER) };
	if (nft->fd < 0)
		nft->failure = errno;
	put_text(&fields, NFTA_TABLE_NAME, TABLE);
	commit(nft, NFT_MSG_NEWTABLE, &fields);
}

int
nft_finish(struct nft *nft)
{
	close_at(&nft->fd);
	errno = nft->failure;
	return nft->failure == 0 ? 0 : -1;
}

void
nft_add_chain(struct nft *nft, const char *name, int hook)
{
	struct buf fields = { 0 }, place = { 0 };

	put_text(&fields, NFTA_CHAIN_TABLE, TABLE);
	put_text(&fields, NFTA_CHAIN_NAME, name);
	if (hook != NFT_NO_HOOK) {
		put_number(&place, NFTA_HOOK_HOOKNUM, hook);
		put_number(&place, NFTA_HOOK_PRIORITY, 0);
		put_nested(&fields, NFTA_CHAIN_HOOK, &place);
		put_text(&fields, NFTA_CHAIN_TYPE, "filter");
		put_number(&fields, NFTA_CHAIN_POLICY, NF_DROP);
	}
	commit(nft, NFT_MSG_NEWCHAIN, &fields);
}

/* Tests.  Each loads something into the first register, and compares that. */

static void
add_expression(struct nft *nft, const char *name, struct buf *fields)
{
	struct buf expression = { 0 };

	put_text(&expression, NFTA_EXPR_NAME, name);
	put_nested(&expression, NFTA_EXPR_DATA, fields);
	put_nested(&nft->tests, NFTA_LIST_ELEM, &expression);
}

static void
compare(struct nft *nft, enum nft_cmp_ops operation, const void *bytes, size_t len)
{
	struct buf fields = { 0 };

	put_number(&fields, NFTA_CMP_SREG, NFT_REG_1);
	put_number(&fields, NFTA_CMP_OP, operation);
	put_value(&fields, NFTA_CMP_DATA, bytes, len);
	add_expression(nft, "cmp", &fields);
}

static void
if_meta(struct nft *nft, enum nft_meta_keys key, const void *bytes, size_t len)
{
	struct buf fields = { 0 };

	put_number(&fields, NFTA_META_DREG, NFT_REG_1);
	put_number(&fields, NFTA_META_KEY, key);
	add_expression(nft, "meta", &fields);
	compare(nft, NFT_CMP_EQ, bytes, len);
}

static void
if_between(
    struct nft *nft, enum nft_payload_bases header, size_t offset, const void *first, const void *last, size_t len)
{
	struct buf fields = { 0 };

	put_number(&fields, NFTA_PAYLOAD_DREG, NFT_REG_1);
	put_number(&fields, NFTA_PAYLOAD_BASE, header);
	put_number(&fields, NFTA_PAYLOAD_OFFSET, offset);
	put_number(&fields, NFTA_PAYLOAD_LEN, len);
	add_expression(nft, "payload", &fields);
	compare(nft, NFT_CMP_GTE, first, len);
	compare(nft, NFT_CMP_LTE, last, len);
}

void
nft_if_interface(struct nft *nft, bool incoming, uint32_t index)
{
	if_meta(nft, incoming ? NFT_META_IIF : NFT_META_OIF, &index, sizeof(index));
}

void
nft_if_protocol(struct nft *nft, uint8_t protocol)
{
	if_meta(nft, NFT_META_L4PROTO, &protocol, sizeof(protocol));
}

void
nft_if_destination(struct nft *nft, const struct range *range)
{
	bool is_ipv4 = range->family == AF_INET;
	size_t len = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	uint8_t last[sizeof(range->address)];
	uint16_t port = htons(range->port);

	memcpy(last, range->address, sizeof(last));
	for (size_t bit = range->bits; bit < len * 8; bit++)
		last[bit / 8] |= 0x80 >> bit % 8;
	if_meta(nft, NFT_META_NFPROTO, &(uint8_t){ is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6 }, 1);
	if_between(nft, NFT_PAYLOAD_NETWORK_HEADER,
	    is_ipv4 ? offsetof(struct iphdr, daddr) : offsetof(struct ip6_hdr, ip6_dst), range->address, last, len);
	if (port != 0) /* TCP has it in the same place */
		if_between(
		    nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest), &port, &port, sizeof(port));
}

void
nft_if_icmp_type(struct nft *nft, uint8_t first, uint8_t last)
{
	if_between(nft, NFT_PAYLOAD_TRANSPORT_HEADER, 0, &first, &last, 1);
}

void
nft_if_answer(struct nft *nft)
{
	struct buf fields = { 0 };

	put_number(&fields, NFTA_CT_DREG, NFT_REG_1);
	put_number(&fields, NFTA_CT_KEY, NFT_CT_DIRECTION);
	add_expression(nft, "ct", &fields);
	compare(nft, NFT_CMP_EQ, &(uint8_t){ 1 }, 1); /* the reply's direction, which errors about the request share */
}

/* Verdicts */

static void
add_rule(struct nft *nft, const char *chain)
{
	struct buf fields = { 0 };

	put_text(&fields, NFTA_RULE_TABLE, TABLE);
	put_text(&fields, NFTA_RULE_CHAIN, chain);
	put_nested(&fields, NFTA_RULE_EXPRESSIONS, &nft->tests);
	commit(nft, NFT_MSG_NEWRULE, &fields);
}

static void
decide(struct nft *nft, const char *chain, int code, const char *other)
{
	struct buf verdict = { 0 }, data = { 0 }, fields = { 0 };

	put_number(&verdict, NFTA_VERDICT_CODE, code);
	if (other != NULL)
		put_text(&verdict, NFTA_VERDICT_CHAIN, other);
	put_nested(&data, NFTA_DATA_VERDICT, &verdict);
	put_number(&fields, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	put_nested(&fields, NFTA_IMMEDIATE_DATA, &data);
	add_expression(nft, "immediate", &fields);
	add_rule(nft, chain);
}

void
nft_accept(struct nft *nft, const char *chain)
{
	decide(nft, chain, NF_ACCEPT, NULL);
}

void
nft_drop(struct nft *nft, const char *chain)
{
	decide(nft, chain, NF_DROP, NULL);
}

void
nft_go_to(struct nft *nft, const char *chain, const char *other)
{
	decide(nft, chain, NFT_GOTO, other);
}

void
nft_reset(struct nft *nft, const char *chain)
{
	struct buf fields = { 0 };

	put_number(&fields, NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST);
	add_expression(nft, "reject", &fields);
	add_rule(nft, chain);
}
