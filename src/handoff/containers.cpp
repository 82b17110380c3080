// Finds how a container takes the job out of its seat, if gpuseat-container did not start it.
#include <fmt/core.h>

#include <algorithm>

#include "handoff/container_command.hpp"
#include "handoff/routes.hpp"
#include "util/programs.hpp"

namespace gpuseat::handoff {
namespace {

using container::Command;
using container::Engine;
using container::turns_on;
using layout::Mark;

// Apptainer shows every card, and leaves the choice to a mask that these options drop.
bool drops_the_mask(const Option& option) {
  return turns_on(option, "--cleanenv") || turns_on(option, "--containall") ||
         turns_on(option, "--compat") || option.has_letter('e') || option.has_letter('C') ||
         (option.name == "--no-env" &&
          option.value.find("CUDA_VISIBLE_DEVICES") != std::string::npos) ||
         container::assigned_value(option, "CUDA_VISIBLE_DEVICES");
}

bool opens_all_gpus(const Option& option) {
  return turns_on(option, "--privileged") ||
         (option.name == "--runtime" && option.value == "nvidia");
}

const Option* way_to_other_gpus(const Command& command) {
  const bool is_apptainer = command.engine == Engine::apptainer;
  const bool shows_all_gpus = find_option(command.options, "--nv --nvccli") != nullptr;
  const auto found = std::ranges::find_if(command.options, [&](const Option& option) {
    if (is_apptainer) {
      return (option.name == "--device" && container::chooses_gpus(option)) ||
             (shows_all_gpus && drops_the_mask(option));
    }
    return container::chooses_gpus(option) || opens_all_gpus(option);
  });
  return found != command.options.end() ? &*found : nullptr;
}

std::string helper_program() {
  const std::string name(container::k_helper);
  return find_program(name) ? name : installed_program(name);
}

// gpuseat-container goes after wrappers such as env, whose variables it reads, but before sudo,
// which drops them.
std::ptrdiff_t helper_position(const ExaminedCommand& given) {
  char* const* place = given.places.sudo != nullptr ? given.places.sudo : given.places.program;
  return place - given.command;
}

std::string remedy(const ExaminedCommand& given, Command command) {
  std::erase_if(command.options, [](const Option& option) {
    return container::chooses_gpus(option) && container::other_gpu_fields(option).empty();
  });
  Words words = command.words();
  words.insert(words.begin() + helper_position(given), helper_program());
  std::string_view what = "start it like this";
  if (const Words before = given.words_before(); given.origin.seat.empty() && !before.empty()) {
    what = "run this instead";
    words.insert(words.begin(), before.begin(), before.end());
  }
  return fmt::format("to keep it in its seat, {}: {}", what, command_line(words));
}

// Whether gpuseat-container has already given the container this seat.
bool has_seat(const ExaminedCommand& given, const Command& command) {
  return std::ranges::any_of(command.options, [&](const Option& option) {
    return container::assigned_value(option, layout::k_seat_variable) == given.origin.seat &&
           !given.origin.seat.empty();
  });
}

Escape escape_by_new_container(const ExaminedCommand& given, const Command& command) {
  const Words head(command.head.begin() + helper_position(given), command.head.end());
  Escape escape{.mark = Mark::container_without_cap,
                .cause = fmt::format("the job runs in a container; put {} before '{}'",
                                     container::k_helper, command_line(head)),
                .remedy = remedy(given, command)};
  if (const Option* option = way_to_other_gpus(command)) {
    escape.warnings.push_back(
        fmt::format("the container escapes its seat: with {} it can use GPUs that others hold",
                    command_line(option->words)));
  }
  if (command.detaches) {
    escape.warnings.emplace_back(
        "the container escapes its seat: with -d the seat ends at once, while the container runs "
        "on; use tmux or nohup for the background");
  }
  if (!escape.warnings.empty()) {
    escape.mark = Mark::container_with_other_gpus;
  }
  return escape;
}

// Such as "compose up", if the command runs something in a container that cannot be given a seat.
std::optional<std::string> unseatable_verb(const ExaminedCommand& given,
                                           std::optional<Engine> engine) {
  char* const* rest = given.places.program + 1;
  if (engine) {
    rest = container::find_verb(*engine, given.places.program);
  }
  std::string group;
  if (*rest != nullptr && is_among(*rest, "compose instance kube play pod service stack")) {
    group = std::string(*rest++) + " ";
  }
  if (group == "compose " || given.name().ends_with("-compose")) {
    read_options(rest, {"fp",
                        "--all-resources --compatibility --dry-run --help --no-ansi --verbose "
                        "--version",
                        true});
  }
  std::string_view verbs = "exec restart run start up";
  if (is_among(group.substr(0, group.size() - 1), "kube play service stack")) {
    verbs = "create deploy kube play";
  }
  if (*rest == nullptr || !is_among(*rest, verbs)) {
    return std::nullopt;
  }
  return group + *rest;
}

Escape escape_by_other_container(const ExaminedCommand& given, const std::string& verb) {
  Escape escape = given.handed_over(
      Mark::container_server, fmt::format("'{} {}'", given.name(), verb), "a container of its own");
  Words words = given.origin.seat.empty() ? given.run_words() : Words{};
  words.push_back(helper_program());
  if (is_among(given.name(), "apptainer singularity")) {
    words.insert(words.end(), {std::string(given.name()), "exec"});
  } else {
    words.insert(words.end(), {given.name().starts_with("podman") ? "podman" : "docker", "run"});
  }
  escape.remedy =
      fmt::format("to keep it in its seat, start the GPU's container like this: {} IMAGE COMMAND",
                  command_line(words));
  return escape;
}

}  // namespace

std::optional<Escape> escape_by_container(const ExaminedCommand& given) {
  if (const auto command = container::parse_command(given.command)) {
    if (!command->tail.empty() && command->tail[0].starts_with("instance://")) {
      return escape_by_other_container(given, command->head.back() + " instance://");
    }
    if (has_seat(given, *command)) {
      return std::nullopt;
    }
    return escape_by_new_container(given, *command);
  }
  if (const auto verb = unseatable_verb(given, container::engine_named(given.name()))) {
    return escape_by_other_container(given, *verb);
  }
  if (given.origin.seat.empty()) {
    return Escape{Mark::container_without_cap,
                  fmt::format("{} runs the job in a container", given.name())};
  }
  return std::nullopt;
}

}  // namespace gpuseat::handoff
