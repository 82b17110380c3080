#include "diagnose/machine/driver_state.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "gpu/probe.hpp"
#include "gpu/visibility.hpp"
#include "util/child.hpp"
#include "util/error.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// Each answer is sent at once, so that a hang loses only those after it.
template <typename Value>
void send_answer(std::string_view key, const Value& value) {
  write_all(STDOUT_FILENO, fmt::format("\n{}={}\n", key, value));
}

template <typename... Args>
int call(void* library, const char* symbol, Args... args) {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library, symbol));
  return function != nullptr ? function(args...) : nvml::k_function_not_found;
}

void* load(const char* name, std::string_view key) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (link_map* map = nullptr; library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
    send_answer(key, map->l_name);
  }
  return library;
}

void send_card(const Device& card, bool visible) {
  send_answer("card", card.index);
  send_answer("name", card.name);
  send_answer("fault", card.fault);
  send_answer("visible", visible);
  send_answer("prohibited", card.prohibited);
  send_answer("persistent", card.persistent);
  if (card.compute_capability) {
    send_answer("cc", format_compute_capability(*card.compute_capability));
  }
  const auto owner = std::ranges::find_if(card.processes, &GpuProcess::computes);
  if (card.admits_one_process() && owner != card.processes.end()) {
    send_answer("owner", owner->pid);
  }
}

void send_cards() {
  Probe probe;
  const Machine& machine = probe.machine();
  std::vector<DeviceId> visible = machine.all();
  try {
    visible = visible_devices(probe);
  } catch (const Error&) {
    // CUDA does not start, which the next step shows.
  }
  for (const DeviceId id : machine.all()) {
    const Device& card = machine.devices[id];
    if (!card.mig_index) {
      probe.learn(id, fact::k_name | fact::k_compute_capability | fact::k_compute_mode |
                          fact::k_memory_use | fact::k_persistence);
      probe.learn(id, card.exclusive_process ? fact::k_processes : 0);
      send_card(card, std::ranges::count(visible, card.index, [&](DeviceId each) {
                        return machine.devices[each].index;
                      }) > 0);
    }
  }
}

void ask_nvml() {
  send_answer("step", "nvmlInit");
  void* library = load("libnvidia-ml.so.1", "nvml_path");
  if (library == nullptr) {
    return;
  }
  const int status = call(library, "nvmlInit_v2");
  send_answer("nvml", status);
  if (status != nvml::k_success) {
    return;
  }
  send_answer("step", "listing the cards");
  std::array<char, nvml::k_text_size> version{};
  call(library, "nvmlSystemGetDriverVersion", version.data(), nvml::k_text_size);
  send_answer("version", version.data());
  try {
    send_cards();
  } catch (const Error&) {
    // NVML cannot count the cards. That is reported as a driver without cards.
  }
}

int ask(StartCuda start_cuda) {
  ask_nvml();
  send_answer("step", "opening /dev/nvidiactl");
  send_answer("control", File(open("/dev/nvidiactl", O_RDWR | O_CLOEXEC)) ? 0 : errno);
  send_answer("step", "cuInit");
  if (void* library = start_cuda == StartCuda::yes ? load("libcuda.so.1", "cuda_path") : nullptr) {
    int version = 0;
    call(library, "cuDriverGetVersion", &version);
    send_answer("cuda_version", version);
    send_answer("cuda", call(library, "cuInit", 0U));
  }
  send_answer("step", "");
  return 0;
}

void read_card(CardState& card, std::string_view key, std::string_view value) {
  if (key == "name") {
    card.name = value;
  } else if (key == "fault") {
    card.fault = value;
    card.forbidden = value == nvml::describe_device_fault(nvml::k_no_permission);
  } else if (key == "visible") {
    card.visible = value == "true";
  } else if (key == "prohibited") {
    card.prohibited = value == "true";
  } else if (key == "persistent") {
    card.persistent = value == "true";
  } else if (key == "cc") {
    card.cc = Version::parse(value);
  } else if (key == "owner") {
    card.owner = value;
  }
}

void read_answer(DriverState& state, std::string_view key, std::string_view value) {
  const std::optional<int> number = parse_integer<int>(value);
  DriverLibrary& library = key.starts_with("nvml") ? state.nvml : state.cuda;
  if (key == "step") {
    state.unfinished = value;
  } else if (key == "control") {
    state.control_error = number.value_or(0);
  } else if (key == "nvml_path" || key == "cuda_path") {
    library.path = value;
  } else if (key == "nvml" || key == "cuda") {
    library.status = number;
  } else if (key == "version") {
    state.version = Version::parse(value);
  } else if (key == "cuda_version") {
    state.cuda_version = Version::from_cuda_code(number.value_or(0));
  } else if (key == "card") {
    state.cards.push_back({std::string(value)});
  } else if (!state.cards.empty()) {
    read_card(state.cards.back(), key, value);
  }
}

}  // namespace

DriverState query_driver(Duration limit, StartCuda start_cuda) {
  const ChildResult result = run_child([=] { return ask(start_cuda); }, limit);
  DriverState state{.unfinished = "loading the driver"};
  for (const std::string_view line : split(result.output, '\n')) {
    if (const size_t equals = line.find('='); equals != std::string_view::npos) {
      read_answer(state, line.substr(0, equals), line.substr(equals + 1));
    }
  }
  state.crashed = !state.unfinished.empty() && !result.timed_out;
  return state;
}

}  // namespace gpuseat::diagnose
