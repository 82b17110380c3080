#include "prepare/containers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "container/command.hpp"
#include "core/system.hpp"
#include "core/text.hpp"
#include "prepare/reach.hpp"

namespace gpuseat {
namespace {

using container::Option;
using Words = std::vector<std::string>;

// Apptainer shows every card, and leaves the choice to a mask that these options drop.
bool drops_the_mask(const Option& option) {
  return option.name == "--cleanenv" || option.name == "--containall" ||
         option.name == "--compat" ||
         (!option.name.starts_with("--") && option.name.find_first_of("eC") != std::string::npos);
}

bool opens_all_gpus(const Option& option) {
  return option.name == "--privileged" || (option.name == "--runtime" && option.value == "nvidia");
}

const Option* way_to_other_gpus(const container::Command& command) {
  const bool is_apptainer = command.engine == container::Engine::apptainer;
  if (is_apptainer && std::ranges::count(command.options, "--nv", &Option::name) == 0) {
    return nullptr;
  }
  const auto found = std::ranges::find_if(command.options, [&](const Option& option) {
    return is_apptainer ? drops_the_mask(option) : chooses_gpus(option) || opens_all_gpus(option);
  });
  return found != command.options.end() ? &*found : nullptr;
}

// This process's command line without `program`. Empty if that is not how it ends.
Words words_before(char* const* program) {
  constexpr size_t k_longest = 1 << 22;
  std::string line = read_file("/proc/self/cmdline", k_longest).value_or("");
  std::string ending;
  for (; *program != nullptr; ++program) {
    ending.append(1, '\0').append(*program);
  }
  if (!line.ends_with(ending + '\0')) {
    return {};
  }
  line.resize(line.size() - ending.size() - 1);
  const auto words = split(line, '\0');
  return {words.begin(), words.end()};
}

std::string helper_program() {
  const std::string name(container::k_helper);
  const std::string self = read_link("/proc/self/exe");
  return find_program(name) ? name : self.substr(0, self.rfind('/') + 1) + name;
}

std::string remedy(container::Command command, char* const* program) {
  std::erase_if(command.options, [](const Option& option) {
    return chooses_gpus(option) && other_gpu_fields(option).empty();
  });
  Words words = words_before(program);
  const std::string_view what = words.empty() ? "give gpuseat this command" : "run this instead";
  words.push_back(helper_program());
  std::ranges::copy(command.words(), std::back_inserter(words));
  return fmt::format("to keep it in its seat, {}: {}", what, container::command_line(words));
}

}  // namespace

std::vector<std::string> container_warnings(char* const* program) {
  const auto command = container::parse_command(program);
  Words warnings;
  if (!command) {
    return warnings;
  }
  if (const Option* option = way_to_other_gpus(*command)) {
    warnings.push_back(
        fmt::format("the container escapes its seat: with {} it can use GPUs that others hold",
                    container::command_line(option->words)));
  }
  if (command->detaches) {
    warnings.emplace_back(
        "the container escapes its seat: with -d the seat ends at once, while the container runs "
        "on; use tmux or nohup for the background");
  }
  if (!warnings.empty()) {
    warnings.push_back(remedy(*command, program));
  }
  return warnings;
}

}  // namespace gpuseat
