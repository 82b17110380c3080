#pragma once

#include "handoff/options.hpp"

namespace gpuseat::container {

using handoff::command_line;
using handoff::Option;
using handoff::Words;

// The program that gives a container the seat that it runs in.
constexpr std::string_view k_helper = "gpuseat-container";

// nerdctl counts as docker, and singularity as apptainer.
enum class Engine { docker, podman, apptainer };

std::optional<Engine> engine_named(std::string_view name);

// Past the engine's name and its own options, to the first word of its verb.
char* const* find_verb(Engine engine, char* const* program);

// A command line that starts a container.
struct Command {
  Engine engine;
  Words head;                   // up to the verb, as in "nice sudo docker container run"
  std::vector<Option> options;  // all but -d. Docker's and Podman's -e is named --env.
  Words tail;                   // the image, and its own arguments
  bool detaches = false;

  Words words() const;
};

// Nothing for any other program or verb.
std::optional<Command> parse_command(char* const* program);

// The value that it gives to an environment variable, if it is an --env for that one.
std::optional<std::string> assigned_value(const Option& option, std::string_view variable);

// Whether the option names the GPUs that the container gets.
bool chooses_gpus(const Option& option);

// Whether it turns on that switch, which --privileged=false does not.
bool turns_on(const Option& option, std::string_view name);

// What a --gpus option says besides its choice, such as "capabilities=utility".
std::string other_gpu_fields(const Option& option);

}  // namespace gpuseat::container
