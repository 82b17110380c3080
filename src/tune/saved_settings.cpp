#include "tune/saved_settings.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "util/error.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::tune {
namespace {

constexpr std::string_view k_heading =
    "# From 'gpuseat tune'. Use it with 'gpuseat run --config FILE'.";

[[noreturn]] void fail_to_save(const std::string& path) {
  throw request_error("--save: cannot write {}: {}", shell_quote(path), std::strerror(errno))
      .with_remedy("name a file in a directory of yours");
}

// A link is followed, so that it stays one.
std::filesystem::path real_path(const std::string& path) {
  std::error_code error;
  const auto real = std::filesystem::weakly_canonical(absolute_path(path), error);
  return error ? std::filesystem::path(path) : real;
}

// An earlier answer goes, but not what tune never chooses, unless it is about to be written again.
bool is_replaced(const std::string& key, const Choices& choices) {
  return (is_tuning_setting(key) && key != "deterministic" && key != "xla") ||
         std::ranges::count(choices, key, &Choice::setting) > 0;
}

// The file's other lines.
std::string without_replaced_lines(std::string_view text, const Choices& choices) {
  if (text.starts_with("\xef\xbb\xbf")) {
    text.remove_prefix(3);
  }
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    std::string key(trim(split(line, '=')[0]));
    std::erase_if(key, [](char letter) { return letter == '"' || letter == '\''; });
    if (!is_replaced(key, choices) && trim(line) != k_heading) {
      kept.append(line).append("\n");
    }
  }
  return trim(kept).empty() ? "" : std::string(trim(kept)) + "\n\n";
}

std::string toml_value(const Choice& choice) {
  if (choice.value.empty()) {
    return "\"none\"";
  }
  if (find_setting(choice.setting)->is_switch()) {
    return parse_boolean(choice.value) ? "true" : "false";
  }
  const std::string value(trim(choice.value));
  const auto number = parse_integer<unsigned>(value);
  return number ? std::to_string(*number) : '"' + value + '"';
}

}  // namespace

void check_save_path(const std::string& path) {
  if (file_exists(path)) {
    try {
      Settings ignored;
      load_config_file(path, Source::named_file, ignored);
    } catch (const Error& error) {
      throw request_error("--save would spoil a file that is not gpuseat's settings: {}",
                          error.problem().cause)
          .with_remedy("name another");
    }
    if (!std::filesystem::is_regular_file(path)) {
      throw request_error("--save: {} is not a plain file", shell_quote(path))
          .with_remedy("name another");
    }
  }
  if (access(real_path(path).parent_path().c_str(), W_OK | X_OK) != 0) {
    fail_to_save(path);
  }
}

void save_choices(const std::string& path, const Choices& choices) {
  std::string text = without_replaced_lines(read_file(path, 2 * k_mib).value_or(""), choices);
  text.append(k_heading).append("\n");
  for (const Choice& choice : choices) {
    text += fmt::format("{} = {}\n", choice.setting, toml_value(choice));
  }
  if (!replace_file(real_path(path), text)) {
    fail_to_save(path);
  }
}

}  // namespace gpuseat::tune
