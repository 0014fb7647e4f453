/*
 * The few nftables rules that a fence needs, written straight to the kernel, since an image has no nft.  They go into
 * one table for both IP versions.  After a failure the other calls do nothing, and nft_finish reports it.
 */
#pragma once

#include "epp/buf.h"
#include "plugins/guest/range.h"

#define NFT_NO_HOOK (-1)

struct nft {
	int fd, failure;
	struct buf tests; /* of the rule that is being made */
};

void nft_begin(struct nft *nft);
int nft_finish(struct nft *nft); /* -1 with errno set */

/* hook is an NF_INET_ value, and such a chain drops what no rule accepts. */
void nft_add_chain(struct nft *nft, const char *name, int hook);

/* A rule is any number of tests, and then one of the verdicts below. */
void nft_if_interface(struct nft *nft, bool incoming, uint32_t index);
void nft_if_protocol(struct nft *nft, uint8_t protocol);
void nft_if_destination(struct nft *nft, const struct range *range); /* a port needs nft_if_protocol first */
void nft_if_icmp_type(struct nft *nft, uint8_t first, uint8_t last);
void nft_if_answer(struct nft *nft); /* it belongs to a connection that was let out */

void nft_accept(struct nft *nft, const char *chain);
void nft_drop(struct nft *nft, const char *chain);
void nft_reset(struct nft *nft, const char *chain); /* for TCP */
void nft_go_to(struct nft *nft, const char *chain, const char *other);
