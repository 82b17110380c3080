#include "handoff/wrappers.hpp"

#include <cstring>

#include "handoff/options.hpp"

namespace gpuseat::handoff {
namespace {

// What a program takes before the command that it runs.
struct Wrapper {
  Syntax syntax;
  bool has_operand = false;
  bool has_assignments = false;
};

std::optional<Wrapper> wrapper_named(std::string_view name) {
  if (is_among(name, "nohup setsid")) {
    return Wrapper{};
  }
  if (name == "nice") {
    return Wrapper{{"n", "--adjustment"}};
  }
  if (name == "env") {
    return Wrapper{{"CSau", "--argv0 --chdir --split-string --unset"}, false, true};
  }
  if (name == "timeout") {
    return Wrapper{{"ks", "--kill-after --signal"}, true};
  }
  if (name == "time") {
    return Wrapper{{"fo", "--format --output"}};
  }
  if (name == "stdbuf") {
    return Wrapper{{"eio", "--error --input --output"}};
  }
  if (name == "ionice") {
    return Wrapper{{"cn", "--class --classdata"}};
  }
  if (name == "taskset") {
    return Wrapper{{}, true};
  }
  if (name == "chrt") {
    return Wrapper{{"DPT", "--sched-deadline --sched-period --sched-runtime"}, true};
  }
  if (name == "flock") {
    return Wrapper{{"Ew", "--conflict-exit-code --timeout --wait"}, true};
  }
  if (name == "numactl") {
    return Wrapper{{"CNPimp",
                    "--cpunodebind --interleave --membind --physcpubind --preferred "
                    "--preferred-many"}};
  }
  if (is_among(name, "sudo doas")) {
    return Wrapper{{"CDRTUghprtu",
                    "--chdir --chroot --close-from --command-timeout --group --host --other-user "
                    "--prompt --role --type --user"},
                   false,
                   true};
  }
  return std::nullopt;
}

char* const* command_of(const Wrapper& wrapper, char* const* rest) {
  read_options(rest, wrapper.syntax);
  skip_word(rest, "- --");
  if (wrapper.has_operand && *rest != nullptr) {
    ++rest;
  }
  while (wrapper.has_assignments && *rest != nullptr && std::strchr(*rest, '=') != nullptr) {
    ++rest;
    skip_word(rest, "--");
  }
  return rest;
}

}  // namespace

Unwrapped unwrap(char* const* command) {
  Unwrapped places{command};
  while (const auto wrapper = wrapper_named(base_name(*places.program))) {
    char* const* inner = command_of(*wrapper, places.program + 1);
    if (*inner == nullptr || **inner == '-') {
      break;
    }
    if (places.sudo == nullptr && is_among(base_name(*places.program), "sudo doas")) {
      places.sudo = places.program;
    }
    places.program = inner;
  }
  return places;
}

}  // namespace gpuseat::handoff
