#include <fmt/core.h>

#include "cli/manual/completions.hpp"
#include "util/text.hpp"

namespace gpuseat::manual {
namespace {

constexpr char k_bash_functions[] = R"bash(
# Offers what $1 names for the text $2.
_gpuseat_offer() {
  case $1 in
    :files) compopt -o default ;;
    :directories) compopt -o dirnames ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2") ;;
  esac
}

# Completes the command that starts at word $1, in its own way if bash-completion is loaded.
_gpuseat_program() {
  if declare -F _comp_command_offset >/dev/null; then
    _comp_command_offset "$1"
  elif declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif (($1 == COMP_CWORD)) && [[ $2 != */* ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$2")
  else
    compopt -o default
  fi
}

_gpuseat() {
  # Bash splits words at = and :, so they are joined again.
  local typed=() starts=() rest=$COMP_LINE i
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then
      typed+=('')
      starts+=("$i")
    fi
    typed[${#typed[@]} - 1]+=${COMP_WORDS[i]}
    rest=${rest#*"${COMP_WORDS[i]}"}
  done

  local last=$((${#typed[@]} - 1)) name='' flags='' operands='' next=''
  local -A values=()
  _gpuseat_describe ''
  for ((i = 1; i < last && ${#next} > 0; i++)); do
    name+=${name:+ }${typed[i]}
    flags='' next=''
    _gpuseat_describe "$name"
  done

  local offer=${next:-$operands} word
  for (( ; i <= last; i++)); do
    word=${typed[i]}
    if [[ $word == -- ]] && ((i < last)); then
      ((++i))
      break
    elif [[ $word != -* ]]; then
      [[ $operands == :program ]] && break
    elif ((i == last)); then
      offer=$flags
      [[ $word == *=* ]] && offer=${values[${word%%=*}]-}
    elif [[ ${values[$word]+set} ]] && ((++i == last)); then
      offer=${values[$word]}
    fi
  done
  if [[ $offer == :program ]]; then
    _gpuseat_program "${starts[i]}" "$2"
  else
    _gpuseat_offer "$offer" "$2"
  fi
}

complete -F _gpuseat gpuseat
)bash";

std::string encode(const Offer& offer) {
  switch (offer.kind) {
    case Offer::Kind::files:
      return ":files";
    case Offer::Kind::directories:
      return ":directories";
    case Offer::Kind::program:
      return ":program";
    default:
      return shell_quote(offer.words);
  }
}

std::string describe(const cli::Command& command) {
  std::string flags;
  std::string values;
  for (const cli::FlagHelp& flag : describe_flags(command)) {
    flags += " --" + flag.name;
    if (flag.needs_value()) {
      const std::string offer = encode(offer_for(flag));
      values += fmt::format(" [--{}]={}", flag.name, offer);
      values += flag.letter != 0 ? fmt::format(" [-{}]={}", flag.letter, offer) : "";
    }
  }
  return fmt::format(
      "    '{}')\n      flags='{}'\n      values=({})\n      operands={}\n      ;;\n", command.name,
      trim(flags), trim(values), encode(offer_for(command)));
}

}  // namespace

std::string bash_script() {
  std::string first_words;
  std::string cases;
  for (const CommandGroup& group : command_groups()) {
    first_words += fmt::format(" {}", group.word);
    std::string second_words;
    for (const cli::Command* command : group.commands) {
      cases += describe(*command);
      second_words +=
          group.has_second_words() ? fmt::format(" {}", group.second_word(*command)) : "";
    }
    if (group.has_second_words()) {
      cases += fmt::format("    '{}') next='{}' ;;\n", group.word, trim(second_words));
    }
  }
  return fmt::format(
      "# Completions for bash, from 'gpuseat completion bash'.\n\n"
      "_gpuseat_describe() {{\n  case $1 in\n    '') flags='--help --version' next='{}' ;;\n"
      "{}  esac\n}}\n{}",
      trim(first_words), cases, k_bash_functions);
}

}  // namespace gpuseat::manual
