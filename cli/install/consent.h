/* What a provider will receive, for its user to agree to. */
#pragma once

#include "engine/manifest/manifest.h"

/* The names of the aspects in which it differs from the provider installed under its id; NULL if there is none. */
json_object *consent_changes(const struct manifest *manifest, json_object *receipt);

/* Titles and text. */
json_object *consent_facts(const struct manifest *manifest, json_object *receipt, json_object *changes);

/* A list of strings as one such fact. */
json_object *consent_words(json_object *list);
