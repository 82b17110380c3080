#include "diagnose/python/environment.hpp"

#include "diagnose/files.hpp"
#include "diagnose/pattern.hpp"
#include "util/child.hpp"
#include "util/error.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

std::string find_interpreter(const std::string& python) {
  if (python.empty()) {
    return find_program("python").value_or(find_program("python3").value_or(""));
  }
  const std::string path =
      is_directory(python) ? python + "/bin/python" : find_program(python).value_or("");
  if (!file_exists(path)) {
    throw request_error("there is no Python at {}", shell_quote(python))
        .with_remedy("give an interpreter, or a venv's or conda environment's directory");
  }
  // The file itself is not resolved: a venv's is a link to the Python that it was made from.
  return real_path(directory_of(path)) + "/" + name_of(path);
}

void add_path(PythonEnvironment& environment, const std::string& path) {
  const std::string real = real_path(path);
  if (is_directory(real) && std::ranges::count(environment.paths, real) == 0) {
    environment.paths.push_back(real);
  }
}

void add_site(PythonEnvironment& environment, const std::string& site) {
  add_path(environment, site);
  for (const std::string& name : directory_entries(site)) {
    const std::string text =
        name.ends_with(".pth") ? file_text(fmt::format("{}/{}", site, name)) : "";
    for (const std::string_view line : split(text, '\n')) {
      if (!trim(line).empty()) {
        add_path(environment, fmt::format("{}/{}", line.starts_with('/') ? "" : site, trim(line)));
      }
    }
  }
}

// Reads the import paths of a venv or conda environment from its directories, which is ten times
// as fast as running its Python. False if the directories do not settle them.
bool read_layout(PythonEnvironment& environment) {
  const std::string prefix = directory_of(directory_of(environment.executable));
  const std::string config = file_text(prefix + "/pyvenv.cfg");
  const bool is_venv = file_exists(prefix + "/pyvenv.cfg");
  if (is_venv ? Pattern("(?i)include-system-site-packages *= *true").matches(config)
              : !is_directory(prefix + "/conda-meta")) {
    return false;
  }
  std::vector<std::string> sites;
  for (const char* lib : {"/lib64/", "/lib/"}) {
    for (const std::string& name : directory_entries(prefix + lib)) {
      std::string site = real_path(fmt::format("{}{}{}/site-packages", prefix, lib, name));
      if (name.starts_with("python") && !site.empty()) {
        // By its real name, since conda links python3.1 to python3.10.
        const Version version = Version::parse(
            Pattern(R"(^python(?P<it>[\d.]+))").extract(name_of(directory_of(site))));
        if (environment.version && version != environment.version) {
          return false;
        }
        environment.version = version;
        sites.push_back(std::move(site));
      }
    }
  }
  if (!environment.version) {
    return false;
  }
  for (const std::string_view path : split(environment_text("PYTHONPATH"), ':')) {
    add_path(environment, std::string(path));
  }
  // Unlike a venv, conda lets what 'pip install --user' put there hide its own packages.
  if (!is_venv && environment_text("PYTHONNOUSERSITE").empty()) {
    add_site(environment, fmt::format("{}/.local/lib/python{}/site-packages",
                                      environment_text("HOME"), environment.version.text()));
  }
  for (const std::string& site : sites) {
    add_site(environment, site);
  }
  return true;
}

void ask_interpreter(PythonEnvironment& environment, Duration limit) {
  const ChildResult result =
      run_program({environment.executable, "-c",
                   "import sys; print('\\n'.join(['', 'version %d.%d' % sys.version_info[:2], "
                   "'program ' + sys.executable] + ['path ' + path for path in sys.path]))"},
                  limit);
  environment.version = {};
  for (const std::string_view line : split(result.output, '\n')) {
    const std::string value(line.substr(line.find(' ') + 1));
    if (line.starts_with("version ")) {
      environment.version = Version::parse(value);
    } else if (line.starts_with("program /")) {
      environment.executable = value;  // it may have been a shim, such as pyenv's
    } else if (line.starts_with("path ")) {
      add_path(environment, value);
    }
  }
  if (!environment.version) {
    throw request_error(
        "{} is not a working Python ({})", shell_quote(environment.executable),
        result.timed_out ? "it does not answer" : fmt::format("exit status {}", result.status))
        .with_remedy("name another with --python");
  }
}

void list_distributions(PythonEnvironment& environment) {
  constexpr std::string_view k_suffix = ".dist-info";
  for (const std::string& path : environment.paths) {
    for (const std::string& entry : directory_entries(path)) {
      const size_t dash = entry.rfind('-', entry.size() - k_suffix.size());
      if (entry.ends_with(k_suffix) && dash != std::string::npos) {
        std::string name = lowercase(entry.substr(0, dash));
        std::ranges::replace(name, '-', '_');
        environment.distributions.try_emplace(
            name, Distribution{entry.substr(dash + 1, entry.size() - k_suffix.size() - dash - 1),
                               fmt::format("{}/{}", path, entry)});
      }
    }
  }
}

}  // namespace

std::string PythonEnvironment::find(std::string_view relative) const {
  for (const std::string& path : paths) {
    if (std::string file = fmt::format("{}/{}", path, relative); file_exists(file)) {
      return file;
    }
  }
  return "";
}

const Distribution* PythonEnvironment::distribution(std::string_view name) const {
  const auto found = distributions.find(name);
  return found != distributions.end() ? &found->second : nullptr;
}

std::vector<std::string> PythonEnvironment::wheel_files(std::string_view part) const {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    for (const std::string& wheel : directory_entries(path + "/nvidia")) {
      const std::string directory = fmt::format("{}/nvidia/{}/{}", path, wheel, part);
      for (const std::string& name : directory_entries(directory)) {
        files.push_back(fmt::format("{}/{}", directory, name));
      }
    }
  }
  return files;
}

std::optional<PythonEnvironment> read_python_environment(const std::string& python,
                                                         Duration limit) {
  PythonEnvironment environment{.executable = find_interpreter(python)};
  if (environment.executable.empty()) {
    return std::nullopt;
  }
  if (!read_layout(environment)) {
    ask_interpreter(environment, limit);
  }
  list_distributions(environment);
  return environment;
}

}  // namespace gpuseat::diagnose
