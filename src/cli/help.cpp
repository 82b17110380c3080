#include "cli/help.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gpuseat::cli {
namespace {

constexpr size_t k_width = 80;
constexpr size_t k_help_column = 30;

std::string row(char letter, std::string_view flag, std::string_view help) {
  const std::string short_form = letter != 0 ? fmt::format("-{},", letter) : "";
  std::string text = fmt::format("  {:3} --{:{}}", short_form, flag, k_help_column - 9);
  size_t column = text.size();
  for (const std::string_view word : split(help, ' ')) {
    if (column + 1 + word.size() > k_width) {
      text += "\n" + std::string(k_help_column - 1, ' ');
      column = k_help_column - 1;
    }
    text.append(" ").append(word);
    column += 1 + word.size();
  }
  return text + "\n";
}

std::string setting_rows(const Command& command, Setting::Group group) {
  std::string text;
  for (const Setting& setting : setting_table()) {
    if (setting.group != group || !command.accepts(setting)) {
      continue;
    }
    std::string help(setting.help);
    if (!setting.is_switch() && !setting.default_text.empty()) {
      help += fmt::format(" Default: {}.", setting.default_text);
    }
    text += row(setting.letter, fmt::format("{} {}", setting.flag(), setting.value_name), help);
  }
  return text;
}

}  // namespace

std::string general_help() {
  std::string text =
      "gpuseat gives every job its own GPU, fairly.\n\n"
      "Usage: gpuseat [COMMAND] [options]\n\nCommands:\n";
  for (const Command* command : commands()) {
    text += fmt::format("  {:16}{}\n", command->name, command->summary);
  }
  return text +
         "\nExample:\n  gpuseat run -- python train.py\n\n"
         "'gpuseat COMMAND --help' lists a command's options.\n";
}

std::string command_help(const Command& command) {
  const std::string_view operands =
      (command.takes & Command::k_program) != 0 ? "[--] COMMAND..." : command.operands;
  std::string text =
      fmt::format("Usage: gpuseat {} [options]{}{}\n\n{}\n\nOptions:\n", command.name,
                  operands.empty() ? "" : " ", operands, command.summary);
  text += setting_rows(command, Setting::Group::job);
  for (const CommandOption& own : command.options) {
    text += row(0, fmt::format("{} {}", own.name, own.value_name), own.help);
  }
  if ((command.takes & Command::k_watch) != 0) {
    text += row('w', "watch[=DURATION]", "Show it again every second, or every DURATION.");
  }
  if ((command.takes & Command::k_json) != 0) {
    text += row(0, "json", "Print one JSON object.");
  }
  text += row('h', "help", "Show this help.");
  if (command.has_settings()) {
    text += "\nLab settings, usually kept in /etc/gpuseat.toml:\n";
    text += setting_rows(command, Setting::Group::lab);
    text +=
        "\nA setting such as --idle-memory can also be given as GPUSEAT_IDLE_MEMORY, or as\n"
        "idle_memory in ~/.config/gpuseat/config.toml. The value none unsets it.\n";
  }
  text += "\nExamples:\n";
  for (const std::string_view example : split(command.examples, '\n')) {
    text += fmt::format("  {}\n", example);
  }
  return text;
}

}  // namespace gpuseat::cli
