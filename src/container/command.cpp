#include "container/command.hpp"

#include <algorithm>

#include "core/text.hpp"

// The lists are strings, as tables of pointers would be relocated at every launch.
namespace gpuseat::container {
namespace {

bool is_among(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, ' '), word) > 0;
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// Only the options that take a value tell where a program's own options end. Each program has
// fewer of one kind than of the other, so that kind is listed.
struct Syntax {
  std::string_view valued_letters;
  std::string_view listed;
  bool lists_switches;

  bool takes_value(std::string_view name) const { return is_among(name, listed) != lists_switches; }
};

Syntax sudo_syntax() {
  return {"CDRTUghprtu",
          "--chdir --chroot --close-from --command-timeout --group --host --other-user --prompt "
          "--role --type --user",
          false};
}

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
    return {"BHSWos",
            "--add-caps --app --apply-cgroups --authfile --bind --blkio-weight "
            "--blkio-weight-device --cpu-shares --cpus --cpuset-cpus --cpuset-mems --cwd --dns "
            "--docker-host --drop-caps --env --env-file --fusemount --home --hostname --memory "
            "--memory-reservation --memory-swap --mount --netns-path --network --network-args "
            "--no-mount --overlay --pem-path --pids-limit --pwd --scratch --security --shell "
            "--workdir",
            false};
  }
  return {"acehlmpuvw",
          "--detach --disable-content-trust --env-host --help --http-proxy --init --interactive "
          "--no-healthcheck --no-hostname --no-hosts --oom-kill-disable --passwd --privileged "
          "--publish-all --quiet --read-only --read-only-tmpfs --replace --rm --rmi --rootfs "
          "--sig-proxy --tls-verify --tty --unsetenv-all --use-api-socket",
          true};
}

// `word` is the option; its value is `attached`, or else the next word.
Option with_value(std::string name, std::string word, std::optional<std::string_view> attached,
                  char* const*& rest) {
  Option option{std::move(name), std::string(attached.value_or("")), {std::move(word)}};
  if (!attached && *rest != nullptr) {
    option.value = option.words.emplace_back(*rest++);
  }
  return option;
}

// A word such as -itv gives two options: its switches, and the letter with a value.
void read_letters(std::string_view letters, const Syntax& syntax, char* const*& rest,
                  std::vector<Option>& options) {
  const size_t equals = letters.find('=');
  const size_t valued = std::min(letters.find_first_of(syntax.valued_letters), equals - 1);
  if (const std::string switches = "-" + std::string(letters.substr(0, valued)); switches != "-") {
    options.push_back({switches, "", {switches}});
  }
  if (valued < letters.size()) {
    const std::string word = "-" + std::string(letters.substr(valued));
    const std::string name = word.substr(0, 2);
    const auto attached = std::string_view(word).substr(word[2] == '=' ? 3 : 2);
    options.push_back(with_value(name == "-e"   ? "--env"
                                 : name == "-u" ? "--user"
                                                : name,
                                 word, word.size() > 2 ? std::optional(attached) : std::nullopt,
                                 rest));
  }
}

// Up to the first operand, or to "--".
std::vector<Option> read_options(char* const*& rest, const Syntax& syntax) {
  std::vector<Option> options;
  while (*rest != nullptr && **rest == '-' && !is_among(*rest, "- --")) {
    const std::string word = *rest++;
    const size_t equals = word.find('=');
    if (!word.starts_with("--")) {
      read_letters(std::string_view(word).substr(1), syntax, rest, options);
    } else if (equals != std::string::npos) {
      options.push_back({word.substr(0, equals), word.substr(equals + 1), {word}});
    } else if (syntax.takes_value(word)) {
      options.push_back(with_value(word, word, std::nullopt, rest));
    } else {
      options.push_back({word, "", {word}});
    }
  }
  return options;
}

void skip_sudo(char* const*& rest) {
  if (const std::string_view name = base_name(*rest); name == "sudo" || name == "doas") {
    read_options(++rest, sudo_syntax());
    while (*rest != nullptr && (*rest == std::string_view("--") ||
                                std::string_view(*rest).find('=') != std::string_view::npos)) {
      ++rest;
    }
  }
}

std::optional<Engine> engine_named(std::string_view name) {
  if (name == "docker" || name == "nerdctl") {
    return Engine::docker;
  }
  if (name == "apptainer" || name == "singularity") {
    return Engine::apptainer;
  }
  return name == "podman" ? std::optional(Engine::podman) : std::nullopt;
}

bool skip_word(char* const*& rest, std::string_view choices) {
  const bool found = *rest != nullptr && is_among(*rest, choices);
  rest += found ? 1 : 0;
  return found;
}

void take_out_detach(Command& command) {
  for (Option& option : command.options) {
    option.name = option.name == "--detach" ? "-d" : option.name;
    if (!option.name.starts_with("--") && std::erase(option.name, 'd') > 0) {
      command.detaches = !is_among(lowercase(option.value), "0 f false");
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

// Between plain quotes, the escape for a newline would not be read back as one.
std::string pastable(const std::string& word) {
  if (printable(word) == word) {
    return shell_quote(word);
  }
  std::string escaped;
  for (const char letter : word) {
    escaped.append(letter == '\\' || letter == '\'' ? "\\" : "").push_back(letter);
  }
  return "$'" + printable(escaped) + "'";
}

}  // namespace

std::optional<std::string> Option::assigns(std::string_view variable) const {
  if (name != "--env" || split(value, '=')[0] != variable) {
    return std::nullopt;
  }
  if (value.size() > variable.size()) {
    return value.substr(variable.size() + 1);
  }
  const char* inherited = std::getenv(value.c_str());
  return inherited != nullptr ? inherited : "";
}

std::vector<std::string> Command::words() const {
  std::vector<std::string> all = head;
  for (const Option& option : options) {
    all.insert(all.end(), option.words.begin(), option.words.end());
  }
  all.insert(all.end(), tail.begin(), tail.end());
  return all;
}

std::optional<Command> parse_command(char* const* program) {
  char* const* rest = program;
  skip_sudo(rest);
  const auto engine = *rest != nullptr ? engine_named(base_name(*rest++)) : std::nullopt;
  if (!engine) {
    return std::nullopt;
  }
  read_options(rest, syntax_before_verb(*engine));
  skip_word(rest, "container");
  if (!skip_word(rest, engine == Engine::apptainer ? "exec run shell" : "run")) {
    return std::nullopt;
  }
  Command command{.engine = *engine, .head = {program, rest}};
  command.options = read_options(rest, syntax_after_verb(*engine));
  for (; *rest != nullptr; ++rest) {
    command.tail.emplace_back(*rest);
  }
  if (engine != Engine::apptainer) {
    take_out_detach(command);
  }
  return command;
}

bool chooses_gpus(const Option& option) {
  constexpr std::string_view k_node = "/dev/nvidia";
  if (option.name == "--device") {
    const std::string_view device = split(option.value, ':')[0];
    return device.starts_with("nvidia.com/gpu=") ||
           (device.starts_with(k_node) && parse_integer<unsigned>(device.substr(k_node.size())));
  }
  const auto visible = option.assigns("NVIDIA_VISIBLE_DEVICES");
  return option.name == "--gpus" ||
         (visible && !visible->empty() && !is_among(*visible, "none void"));
}

std::string other_gpu_fields(const Option& option) {
  std::vector<std::string> fields = csv_fields(option.name == "--gpus" ? option.value : "");
  std::erase_if(fields, [](std::string_view field) {
    field.remove_prefix(field.starts_with('"') ? 1 : 0);
    return !is_among(split(field, '=')[0], "capabilities driver options");
  });
  return join(fields, ",");
}

std::string command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += (line.empty() ? "" : " ") + pastable(word);
  }
  return line;
}

}  // namespace gpuseat::container
