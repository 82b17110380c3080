#include "ranks/launch_hints.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t k_longest_script = 1 << 16;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> known) {
  return std::ranges::count(known, word) > 0;
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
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
    letter = separates ? ' ' : letter == '_' ? '-' : letter;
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
  const std::string_view launcher = split(base_name(words[0]), '.')[0];
  const bool is_torchrun = launcher == "torchrun";
  if (!is_torchrun && !is_one_of(launcher, {"mpirun", "mpiexec", "horovodrun"})) {
    return std::nullopt;
  }
  for (size_t i = 1; i + 1 < words.size(); ++i) {
    if (is_torchrun ? words[i] == "--nproc-per-node" : is_one_of(words[i], {"-n", "-np", "--np"})) {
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
    hints.uses_torch_launcher |=
        is_one_of(base_name(words[i]), {"torchrun", "accelerate", "accelerate-launch",
                                        "torch.distributed.run", "torch.distributed.launch"});
    hints.names_several_hosts |=
        i + 1 < words.size() && names_several_hosts(words[i], words[i + 1]);
  }
  if (!words.empty() && !hints.names_several_hosts) {
    hints.local_ranks = local_ranks(words);
  }
  return hints;
}

std::string crowding_notice(size_t ranks, size_t gpus) {
  return fmt::format(
      "{} ranks will share {}, and NCCL refuses two ranks on one card; use gloo or MPI between "
      "them, or one GPU for each with --gpus {}",
      ranks, counted(gpus, "GPU"), ranks);
}

}  // namespace gpuseat
