#include "engine/toml.h"

#include <cstdio>
#include <sstream>
#include <string>
#include <toml++/toml.h>

namespace
{

json_object *convert(const toml::node &node);

json_object *
convert_value(const toml::table &table)
{
	json_object *object = json_object_new_object();

	for (const auto &[key, value] : table)
		json_object_object_add(object, std::string(key.str()).c_str(), convert(value));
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
		return json_object_new_double(*value);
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
	try {
		return convert(toml::parse(std::string_view(text, len)));
	} catch (const toml::parse_error &error) {
		std::snprintf(fault, fault_size, "line %u: %s", error.source().begin.line, error.what());
		return nullptr;
	}
}
