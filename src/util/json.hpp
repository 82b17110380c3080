#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "util/error.hpp"
#include "util/units.hpp"

// The one way in which gpuseat writes and reads JSON. Text that is not UTF-8 is replaced.
namespace gpuseat {

using Json = nlohmann::ordered_json;

// How JSON is laid out. With `ascii`, other characters are escaped.
struct JsonStyle {
  int indent = -1;  // negative for one line
  bool ascii = true;
};
std::string json_text(const Json& json, JsonStyle style = {});

// A command's answer: one line, with the schema's version first.
std::string answer_line(const Json& fields);

// A value that is_discarded() if the text is not JSON.
Json parse_json(std::string_view text);

// What stands under "error" in an answer.
Json error_fields(const Error& error);
Json error_fields(std::string_view kind, const Error& error);

// To the millisecond.
double json_seconds(Duration duration);

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

// For values whose zero or empty form means "unknown" or "none".
template <typename Value>
Json unless_empty(const Value& value) {
  return value != Value{} ? Json(value) : Json();
}

}  // namespace gpuseat
