#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat::container {

// The program that gives a container the seat that it runs in.
constexpr std::string_view k_helper = "gpuseat-container";

// nerdctl counts as docker, and singularity as apptainer.
enum class Engine { docker, podman, apptainer };

struct Option {
  std::string name;  // "--env", also for -e; "-it" for several switches in one word
  std::string value;
  std::vector<std::string> words;  // as it was written

  // The value that it gives to an environment variable, if it is an --env for that one.
  std::optional<std::string> assigns(std::string_view variable) const;
};

// A command line that starts a container.
struct Command {
  Engine engine;
  std::vector<std::string> head;  // up to the verb, as in "sudo docker container run"
  std::vector<Option> options;    // all but -d
  std::vector<std::string> tail;  // the image, and its own arguments
  bool detaches = false;

  std::vector<std::string> words() const;
};

// Nothing for any other program or verb.
std::optional<Command> parse_command(char* const* program);

// Whether the option names the GPUs that the container gets.
bool chooses_gpus(const Option& option);

// What a --gpus option says besides that, such as "capabilities=utility".
std::string other_gpu_fields(const Option& option);

// One line that is safe on a terminal, and gives these words back when pasted into a shell.
std::string command_line(const std::vector<std::string>& words);

}  // namespace gpuseat::container
