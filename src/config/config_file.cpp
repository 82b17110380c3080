#include "config/config_file.hpp"

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

// A value as it would be typed after its flag, so that one parser serves every source.
std::optional<std::string> as_flag_text(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    return text->get();
  }
  if (const auto* number = node.as_integer()) {
    return std::to_string(number->get());
  }
  if (const auto* number = node.as_floating_point()) {
    return fmt::format("{}", number->get());
  }
  if (const auto* truth = node.as_boolean()) {
    return truth->get() ? "true" : "false";
  }
  return std::nullopt;
}

std::optional<std::string> as_flag_text(const toml::array& array) {
  std::vector<std::string> pieces;
  for (const toml::node& element : array) {
    const auto piece = as_flag_text(element);
    if (!piece) {
      return std::nullopt;
    }
    pieces.push_back(*piece);
  }
  return join(pieces, ",");
}

[[noreturn]] void refuse_key(std::string_view key, const toml::node& node,
                             std::string_view origin) {
  if (node.is_table()) {
    throw Error("{}: settings are not grouped", origin).with_remedy("remove the [{}] heading", key);
  }
  if (const Setting* meant = closest_setting(key)) {
    throw Error("{}: unknown setting '{}'", origin, key)
        .with_remedy("did you mean '{}'?", meant->name);
  }
  throw Error("{}: unknown setting '{}'", origin, key)
      .with_remedy("'gpuseat run --help' lists them");
}

toml::table parse(std::string_view text, std::string_view path) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.find('\0') != std::string_view::npos) {
    throw Error("{} is not UTF-8 text", path).with_remedy("save it as UTF-8");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Error("{}:{}: {}", path, error.source().begin.line, error.description())
        .with_remedy("a line looks like memory = \"8G\", with plain quotes, in UTF-8");
  }
}

}  // namespace

void read_config(std::string_view text, std::string_view path, Source source, Settings& settings) {
  for (const auto& [key, node] : parse(text, path)) {
    const std::string origin = fmt::format("{}:{}", path, key.source().begin.line);
    const Setting* setting = find_setting(key.str());
    if (setting == nullptr) {
      refuse_key(key.str(), node, origin);
    }
    const auto value = node.is_array() && setting->value_name == "LIST"
                           ? as_flag_text(*node.as_array())
                           : as_flag_text(node);
    if (!value) {
      throw Error("{}: {}: give {}", origin, key.str(),
                  setting->is_switch() ? "true or false" : "a single number, or text in quotes");
    }
    settings.set(*setting, {*value, source, origin});
  }
}

}  // namespace gpuseat
