#include "prepare/launch_hints.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "handoff/options.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t k_longest_script = 1 << 16;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> known) {
  return std::ranges::count(known, word) > 0;
}

// A program that starts ranks. abi/launchers.hpp has the variables by which the ranks know it.
struct LauncherProgram {
  std::string_view name;
  std::string_view count_options;  // those that give the number of ranks
  bool is_torchs = false;          // it has a rendezvous port
  bool is_command = true;          // and not a module, or a program that does other things too
};

constexpr LauncherProgram k_launcher_programs[] = {
    {"torchrun", "--nproc-per-node", true},
    {"torch.distributed.run", "", true, false},
    {"torch.distributed.launch", "", true, false},
    {"accelerate", "", true, false},
    {"accelerate-launch", "", true, false},
    {"mpirun", "-n -np --np"},
    {"mpiexec", "-n -np --np"},
    {"horovodrun", "-n -np --np"},
    {"orterun"},
    {"prterun"},
    {"srun"},
};

const LauncherProgram* find_launcher(std::string_view path) {
  const std::string_view name = handoff::base_name(path);
  for (const LauncherProgram& program : k_launcher_programs) {
    // Debian has mpirun.openmpi and mpiexec.hydra.
    if (name == program.name || (!program.is_torchs && split(name, '.')[0] == program.name)) {
      return &program;
    }
  }
  return nullptr;
}

// The words of the command, of the shell text in it and of its scripts, with "a=b" as two, and
// options in one spelling.
std::string plain_text(char* const* command) {
  std::string text;
  for (; *command != nullptr; ++command) {
    text.append(*command).append(" ");
    struct stat status {};
    if (std::string_view(*command).ends_with(".sh") && stat(*command, &status) == 0 &&
        S_ISREG(status.st_mode)) {
      text.append(read_file(*command, k_longest_script).value_or("")).append(" ");
    }
  }
  for (char& letter : text) {
    const bool separates = std::string_view("=\t\n\"'\\;&|()").find(letter) != std::string::npos;
    if (separates) {
      letter = ' ';
    } else if (letter == '_') {
      letter = '-';
    }
  }
  return lowercase(text);
}

bool names_several_hosts(std::string_view name, std::string_view value) {
  const bool is_option = name.starts_with('-');
  name = name.substr(std::min(name.find_first_not_of('-'), name.size()));
  name = name.substr(name.rfind('.') + 1);  // as in --trainer.num_nodes
  if (is_one_of(name, {"nnodes", "num-nodes", "num-machines"}) || (is_option && name == "nodes")) {
    return !is_one_of(value, {"1", "1:1"});
  }
  if (is_one_of(name, {"master-addr", "main-process-ip", "rdzv-endpoint"}) ||
      (is_option && is_one_of(name, {"host", "hosts", "hostfile", "machinefile"})) ||
      (is_option && name == "h" && value.find_first_of(":,") != std::string_view::npos)) {
    return std::ranges::any_of(split(value, ','), [](std::string_view host) {
      return !host.starts_with("localhost") && !host.starts_with("127.");
    });
  }
  return is_one_of(name, {"node-rank", "machine-rank"}) && value != "0";
}

// Only from a launcher that is the command itself, and only from before the program's name.
std::optional<unsigned> local_ranks(const Words& words) {
  const LauncherProgram* launcher = find_launcher(words[0]);
  if (launcher == nullptr) {
    return std::nullopt;
  }
  for (size_t i = 1; i + 1 < words.size(); ++i) {
    if (handoff::is_among(words[i], launcher->count_options)) {
      return parse_integer<unsigned>(words[i + 1]);
    }
    if (!words[i].starts_with('-') &&
        (!words[i - 1].starts_with('-') || words[i].find_first_of("./") != std::string::npos)) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

LaunchHints launch_hints(char* const* command) {
  const std::string text = plain_text(command);
  Words words = split(text, ' ');
  std::erase(words, "");
  LaunchHints hints;
  for (size_t i = 0; i < words.size(); ++i) {
    const LauncherProgram* launcher = find_launcher(words[i]);
    hints.uses_torch_launcher |= launcher != nullptr && launcher->is_torchs;
    hints.names_several_hosts |=
        i + 1 < words.size() && names_several_hosts(words[i], words[i + 1]);
  }
  if (!words.empty() && !hints.names_several_hosts) {
    hints.local_ranks = local_ranks(words);
  }
  return hints;
}

bool is_launcher(std::string_view program) {
  const LauncherProgram* launcher = find_launcher(program);
  return launcher != nullptr && launcher->is_command;
}

}  // namespace gpuseat
