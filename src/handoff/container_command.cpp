#include "handoff/container_command.hpp"

#include <algorithm>

#include "handoff/wrappers.hpp"
#include "util/text.hpp"

namespace gpuseat::container {
namespace {

using handoff::is_among;
using handoff::skip_word;
using handoff::Syntax;

Syntax syntax_before_verb(Engine engine) {
  if (engine == Engine::apptainer) {
    return {"c", "--config", false};
  }
  return {"Hacln",
          "--debug --debug-full --help --noout --remote --syslog --tls --tlsverify "
          "--transient-store --version",
          true};
}

Syntax syntax_after_verb(Engine engine) {
  if (engine == Engine::apptainer) {
    return {
        "BHSWos",
        "--add-caps --app --apply-cgroups --authfile --bind --blkio-weight --blkio-weight-device "
        "--cdi-dirs --containlibs --cpu-shares --cpus --cpuset-cpus --cpuset-mems --cwd --data "
        "--device --dmtcp-launch --dmtcp-restart --dns --docker-host --docker-password "
        "--docker-username --drop-caps --env --env-file --fusemount --home --hostname --memory "
        "--memory-reservation --memory-swap --mount --netns-path --network --network-args --no-env "
        "--no-mount --overlay --pem-path --pids-limit --pwd --runscript-timeout --scratch "
        "--security --shell --tmpdir --workdir",
        false};
  }
  return {"acehlmpuvw",
          "--detach --disable-content-trust --env-host --help --http-proxy --init --interactive "
          "--no-healthcheck --no-hostname --no-hosts --oom-kill-disable --passwd --privileged "
          "--publish-all --quiet --read-only --read-only-tmpfs --replace --rm --rmi --rootfs "
          "--sig-proxy --tls-verify --tty --unsetenv-all --use-api-socket",
          true};
}

bool means_false(std::string_view value) {
  return is_among(lowercase(value), "0 f false");
}

void take_out_detach(Command& command) {
  for (Option& option : command.options) {
    if (option.name == "--detach") {
      option.name = "-d";
    }
    if (!option.name.starts_with("--") && std::erase(option.name, 'd') > 0) {
      command.detaches = !means_false(option.value);
      option.words = {option.name};
    }
  }
  std::erase_if(command.options, [](const Option& option) { return option.name == "-"; });
}

// The fields of a line of CSV, with their quotes.
std::vector<std::string> csv_fields(std::string_view line) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (const char letter : line) {
    quoted ^= letter == '"';
    if (letter == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  return fields;
}

}  // namespace

std::optional<Engine> engine_named(std::string_view name) {
  if (name == "docker" || name == "nerdctl") {
    return Engine::docker;
  }
  if (name == "apptainer" || name == "singularity") {
    return Engine::apptainer;
  }
  if (name == "podman") {
    return Engine::podman;
  }
  return std::nullopt;
}

char* const* find_verb(Engine engine, char* const* program) {
  read_options(++program, syntax_before_verb(engine));
  skip_word(program, "container");
  return program;
}

Words Command::words() const {
  Words all = head;
  for (const Option& option : options) {
    all.insert(all.end(), option.words.begin(), option.words.end());
  }
  all.insert(all.end(), tail.begin(), tail.end());
  return all;
}

std::optional<Command> parse_command(char* const* program) {
  char* const* rest = handoff::unwrap(program).program;
  const auto engine = engine_named(handoff::base_name(*rest));
  if (!engine) {
    return std::nullopt;
  }
  rest = find_verb(*engine, rest);
  if (!skip_word(rest, engine == Engine::apptainer ? "exec run shell" : "run")) {
    return std::nullopt;
  }
  Command command{.engine = *engine, .head = {program, rest}};
  command.options = read_options(rest, syntax_after_verb(*engine));
  command.tail = words_of(rest);
  if (engine != Engine::apptainer) {
    take_out_detach(command);
    for (Option& option : command.options) {
      if (option.name == "-e") {
        option.name = "--env";
      }
    }
  }
  return command;
}

std::optional<std::string> assigned_value(const Option& option, std::string_view variable) {
  if (option.name != "--env" || split(option.value, '=')[0] != variable) {
    return std::nullopt;
  }
  if (option.value.size() > variable.size()) {
    return option.value.substr(variable.size() + 1);
  }
  const char* inherited = std::getenv(option.value.c_str());
  return inherited != nullptr ? inherited : "";
}

bool turns_on(const Option& option, std::string_view name) {
  return option.name == name && !means_false(option.value);
}

bool chooses_gpus(const Option& option) {
  constexpr std::string_view k_node = "/dev/nvidia";
  if (option.name == "--device") {
    const std::string_view device = split(option.value, ':')[0];
    return device.starts_with("nvidia.com/gpu=") ||
           (device.starts_with(k_node) && parse_integer<unsigned>(device.substr(k_node.size())));
  }
  const auto visible = assigned_value(option, "NVIDIA_VISIBLE_DEVICES");
  return option.name == "--gpus" ||
         (visible && !visible->empty() && !is_among(*visible, "none void"));
}

std::string other_gpu_fields(const Option& option) {
  std::vector<std::string> fields = csv_fields(option.name == "--gpus" ? option.value : "");
  std::erase_if(fields, [](std::string_view field) {
    if (field.starts_with('"')) {
      field.remove_prefix(1);
    }
    return !is_among(split(field, '=')[0], "capabilities driver options");
  });
  return join(fields, ",");
}

}  // namespace gpuseat::container
