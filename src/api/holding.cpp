#include "api/holding.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "core/error.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"
#include "seat/job_seat.hpp"

namespace gpuseat {
namespace {

Holding* g_latest = nullptr;

bool cuda_has_started() {
  constexpr int k_not_initialized = 3;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) {
    return false;
  }
  const auto get_count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  const bool started = get_count != nullptr && get_count(&count) != k_not_initialized;
  dlclose(driver);
  return started;
}

Request request_of(const Options& options) {
  Settings settings;
  const auto set = [&](const std::string& name, std::string text, std::string origin) {
    const Setting* setting = find_setting(name);
    if (setting == nullptr) {
      throw RequestError("{}: there is no such setting; 'gpuseat config' lists them", origin);
    }
    settings.set(*setting, {std::move(text), Source::flag, std::move(origin)});
  };
  for (const auto& [name, text] : options.settings) {
    set(name, text, fmt::format("Options::settings[\"{}\"]", name));
  }
  const std::pair<std::string, std::string> fields[] = {
      {"gpus", options.gpus ? std::to_string(*options.gpus) : ""},
      {"memory", options.memory},
      {"device", options.device},
      {"timeout", !options.timeout ? ""
                  : *options.timeout >= std::chrono::floor<std::chrono::milliseconds>(k_never)
                      ? "none"
                      : fmt::format("{}ms", options.timeout->count())}};
  for (const auto& [name, text] : fields) {
    if (!text.empty()) {
      set(name, text, "Options::" + name);
    }
  }
  load_settings(settings);
  return settings.request();
}

void print_notice(const std::string& text) {
  std::fprintf(stderr, "gpuseat: %s\n", printable(text).c_str());
}

}  // namespace

Holding::Holding(const Options& options) {
  using enum ClaimError::Kind;
  if (cuda_has_started()) {
    throw ClaimError(too_late,
                     "CUDA has already started in this process, so its GPUs can no longer be "
                     "chosen; make the Seat before the first CUDA call");
  }
  try {
    take_seat(options);
  } catch (const RequestError& error) {
    throw ClaimError(request, error.what());
  } catch (const NoGpuError& error) {
    throw ClaimError(no_gpu, fmt::format("{}{}", error.what(), k_or_cpu_hint));
  } catch (const TimeoutError& error) {
    throw ClaimError(timeout, error.what());
  } catch (const Error& error) {
    throw ClaimError(other, error.what());
  }
  for (const auto& [name, value] : m_seating->environment().variables()) {
    m_changes.push_back({name, std::optional<std::string>(environment_value(name.c_str())), value});
    setenv(name.c_str(), value.c_str(), 1);
  }
  m_previous = std::exchange(g_latest, this);
  if (m_previous != nullptr) {
    m_previous->m_next = this;
  }
}

Holding::Change* Holding::find_change(const std::string& name) {
  const auto own = std::ranges::find(m_changes, name, &Change::name);
  if (own != m_changes.end()) {
    return &*own;
  }
  return m_next != nullptr ? m_next->find_change(name) : nullptr;
}

void Holding::take_seat(const Options& options) {
  const Request request = request_of(options);
  ClaimListener listener;
  if (!request.quiet) {
    listener.notice = options.notice ? options.notice : print_notice;
  }
  m_seating = std::make_unique<JobSeat>(request, JobSeat::Mode::claim,
                                        Occupant{.process = getpid(), .has_shim = false}, listener);
  const Claim* claim = m_seating->claim();
  for (const Device& device : m_seating->describe_devices()) {
    m_gpus.push_back({.index = device.index,
                      .uuid = device.uuid,
                      .name = device.name,
                      .memory_total = device.total,
                      .memory = claim->seat.share_of(device.uuid)->bytes});
  }
  m_seating->close_driver();
  if (claim != nullptr) {
    m_cleaner_guard = claim->publication->directory().guard_from_cleaner().release();
  }
}

Holding::~Holding() {
  for (const auto& [name, before, after] : m_changes) {
    if (Change* later = m_next != nullptr ? m_next->find_change(name) : nullptr) {
      later->before = before;  // a later seat still needs its own value
    } else if (environment_value(name.c_str()) == after) {
      // Otherwise the program has changed it since, and keeps its value.
      before ? setenv(name.c_str(), before->c_str(), 1) : unsetenv(name.c_str());
    }
  }
  (m_next != nullptr ? m_next->m_previous : g_latest) = m_previous;
  if (m_previous != nullptr) {
    m_previous->m_next = m_next;
  }
  const File guard(m_cleaner_guard);
  if (Claim* claim = m_seating->claim()) {
    claim->publication->leave();  // a forked child may hold it too
  }
}

}  // namespace gpuseat
