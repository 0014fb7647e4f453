#include "engine/manifest/toml.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <map>
#include <sstream>
#include <string>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace
{

/* toml++ bounds the nesting of values, but recurses once for each part of a dotted key until the stack ends. */
constexpr int dots_max = 10000;

struct table_lines {
	unsigned header;
	std::map<std::string, unsigned> keys;
};

json_object *convert(const toml::node &node);

/* Printed in its shortest form, as Python does: a receipt repeats the numbers of a manifest. */
json_object *
convert_number(double number)
{
	bool fixed = number == 0 || (std::fabs(number) >= 1e-4 && std::fabs(number) < 1e16);
	char text[40] = "";

	if (!std::isfinite(number))
		return json_object_new_double(number);
	std::to_chars(
	    text, text + sizeof(text) - 1, number, fixed ? std::chars_format::fixed : std::chars_format::scientific);
	return json_object_new_double_s(
	    number, (std::string(text) + (fixed && number == std::trunc(number) ? ".0" : "")).c_str());
}

json_object *
convert_value(const toml::table &table)
{
	json_object *object = json_object_new_object();
	auto *lines = new table_lines{ table.source().begin.line, {} };

	json_object_set_userdata(
	    object, lines, [](json_object *, void *own) { delete static_cast<table_lines *>(own); });
	for (const auto &[key, value] : table) {
		lines->keys.emplace(key.str(), value.source().begin.line);
		json_object_object_add(object, std::string(key.str()).c_str(), convert(value));
	}
	return object;
}

json_object *
convert_value(const toml::array &items)
{
	json_object *array = json_object_new_array();

	for (const toml::node &item : items)
		json_object_array_add(array, convert(item));
	return array;
}

template <typename T>
json_object *
convert_value(const toml::value<T> &value)
{
	if constexpr (std::is_same_v<T, std::string>) {
		return json_object_new_string_len(value->data(), static_cast<int>(value->size()));
	} else if constexpr (std::is_same_v<T, int64_t>) {
		return json_object_new_int64(*value);
	} else if constexpr (std::is_same_v<T, double>) {
		return convert_number(*value);
	} else if constexpr (std::is_same_v<T, bool>) {
		return json_object_new_boolean(*value);
	} else {
		std::ostringstream text;

		text << *value;
		return json_object_new_string(text.str().c_str());
	}
}

json_object *
convert(const toml::node &node)
{
	return node.visit([](const auto &typed) { return convert_value(typed); });
}

} // namespace

json_object *
toml_parse(const char *text, size_t len, char *fault, size_t fault_size)
{
	if (std::count(text, text + len, '.') > dots_max) {
		std::snprintf(fault, fault_size, "it holds more than %d dots", dots_max);
		return nullptr;
	}
	try {
		return convert(toml::parse(std::string_view(text, len)));
	} catch (const toml::parse_error &error) {
		std::snprintf(fault, fault_size, "line %u: %s", error.source().begin.line, error.what());
		return nullptr;
	}
}

unsigned
toml_line(json_object *table, const char *key)
{
	if (!json_object_is_type(table, json_type_object) || json_object_get_userdata(table) == nullptr)
		return 0;

	const auto *lines = static_cast<const table_lines *>(json_object_get_userdata(table));
	auto found = key != nullptr ? lines->keys.find(key) : lines->keys.end();
	return found != lines->keys.end() ? found->second : lines->header;
}
