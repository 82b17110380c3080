#include "api/library_seat.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "config/settings.hpp"
#include "job/prepared_job.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

LibrarySeat* g_latest = nullptr;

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

std::string timeout_text(std::chrono::milliseconds timeout) {
  const bool is_endless = timeout >= std::chrono::floor<std::chrono::milliseconds>(k_never);
  return is_endless ? "none" : fmt::format("{}ms", timeout.count());
}

Request request_of(const Options& options) {
  Settings settings;
  const auto set = [&](const std::string& name, std::string text, std::string origin) {
    const Setting* setting = find_setting(name);
    if (setting == nullptr) {
      throw request_error("{}: there is no such setting", origin)
          .with_remedy("'gpuseat config' lists them");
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
      {"timeout", options.timeout ? timeout_text(*options.timeout) : ""}};
  for (const auto& [name, text] : fields) {
    if (!text.empty()) {
      set(name, text, "Options::" + name);
    }
  }
  load_settings(settings);
  return settings.request();
}

ClaimError::Kind public_kind(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::request:
      return ClaimError::Kind::request;
    case Error::Kind::no_gpu:
      return ClaimError::Kind::no_gpu;
    case Error::Kind::timeout:
      return ClaimError::Kind::timeout;
    default:
      return ClaimError::Kind::other;
  }
}

void print_notice(const std::string& text) {
  std::fprintf(stderr, "gpuseat: %s\n", printable(text).c_str());
}

}  // namespace

LibrarySeat::LibrarySeat(const Options& options) {
  if (cuda_has_started()) {
    throw ClaimError(ClaimError::Kind::too_late,
                     "CUDA has already started in this process, so its GPUs can no longer be "
                     "chosen; make the Seat before the first CUDA call");
  }
  try {
    take_seat(options);
  } catch (const Error& error) {
    throw ClaimError(public_kind(error.kind()), error.what());
  }
  for (const auto& [name, value] : m_job->environment.variables()) {
    m_changes.push_back({name, std::optional<std::string>(environment_value(name.c_str())), value});
    setenv(name.c_str(), value.c_str(), 1);
  }
  m_previous = std::exchange(g_latest, this);
  if (m_previous != nullptr) {
    m_previous->m_next = this;
  }
}

LibrarySeat::Change* LibrarySeat::find_change(const std::string& name) {
  const auto own = std::ranges::find(m_changes, name, &Change::name);
  if (own != m_changes.end()) {
    return &*own;
  }
  return m_next != nullptr ? m_next->find_change(name) : nullptr;
}

void LibrarySeat::take_seat(const Options& options) {
  const Request request = request_of(options);
  ClaimListener listener;
  if (!request.quiet) {
    listener.notice = [show = options.notice ? options.notice : print_notice](
                          const Notice& notice) { show(notice.problem.text()); };
  }
  m_job = std::make_unique<PreparedJob>(
      prepare_job(Preparation::claim, request, {.process = getpid(), .has_shim = false}, listener));
  for (const Device& device : m_job->describe_devices()) {
    m_gpus.push_back({.index = device.index,
                      .uuid = device.uuid,
                      .name = device.name,
                      .memory_total = device.total,
                      .memory = m_job->claim.value().seat.share_of(device.uuid)->bytes});
  }
  m_job->close_driver();
}

LibrarySeat::~LibrarySeat() {
  for (const auto& [name, before, after] : m_changes) {
    if (Change* later = m_next != nullptr ? m_next->find_change(name) : nullptr) {
      later->before = before;  // a later seat still needs its own value
    } else if (environment_value(name.c_str()) == after) {
      // Otherwise the program has changed it since, and keeps its value.
      if (before) {
        setenv(name.c_str(), before->c_str(), 1);
      } else {
        unsetenv(name.c_str());
      }
    }
  }
  if (m_next != nullptr) {
    m_next->m_previous = m_previous;
  } else {
    g_latest = m_previous;
  }
  if (m_previous != nullptr) {
    m_previous->m_next = m_next;
  }
  m_job->leave_seat();  // a forked child may hold it too
}

}  // namespace gpuseat
