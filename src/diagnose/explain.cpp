#include "diagnose/explain.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "diagnose/log/cleaner.hpp"
#include "util/error.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr size_t k_piece_size = size_t{64} << 10;  // it and its copies stay in the cache

struct Suspect {
  const Cause* cause;
  const Sighting* sighting;
};

bool lists(const std::vector<std::string>& ids, const Cause& cause) {
  return std::ranges::find(ids, cause.id) != ids.end();
}

// A missing driver means something else in WSL or a container, and has other fixes there.
const Cause& in_context(const Cause& cause, const Clues& clues) {
  for (const Cause& other : rules().causes) {
    if (lists(other.takes_over, cause) && clues.has(other.context)) {
      return other;
    }
  }
  return cause;
}

// The strongest evidence first, and of equals the earliest.
std::vector<Suspect> suspects_in(const Sightings& sightings) {
  std::vector<Suspect> suspects;
  for (const Sighting* sighting = sightings.causes.data(); const Cause& cause : rules().causes) {
    const bool refuted =
        (sighting->strength == Strength::warning && sightings.clues.has("gpu_works")) ||
        (sighting->strength == Strength::symptom && sightings.clues.has("cancelled"));
    if (*sighting && !refuted) {
      suspects.push_back({&in_context(cause, sightings.clues), sighting});
    }
    ++sighting;
  }
  std::ranges::stable_sort(suspects, {}, [](const Suspect& suspect) {
    return std::pair(-static_cast<int>(suspect.sighting->strength), suspect.sighting->position);
  });
  if (!suspects.empty() && suspects[0].sighting->strength != Strength::symptom) {
    std::erase_if(suspects,
                  [](const auto& s) { return s.sighting->strength == Strength::symptom; });
  }
  return suspects;
}

// The line of the failure tells best. Elsewhere TensorFlow is last, as the others' tools import it.
std::string_view framework_in(const Clues& near, const Clues& anywhere) {
  for (const Clues* clues : {&near, &anywhere}) {
    for (const std::string_view framework : {"jax", "cupy", "torch", "tensorflow"}) {
      if (clues->has(framework)) {
        return framework;
      }
    }
  }
  return "";
}

}  // namespace

void Explainer::read_path(const std::string& path) {
  const File file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    throw request_error("cannot read {}: {}", shell_quote(path), std::strerror(errno))
        .with_remedy("check its name and permissions");
  }
  std::string buffer(k_piece_size, '\0');
  read(path, [&] {
    const ssize_t length = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size()));
    if (length < 0 && errno == EISDIR) {
      throw Error("it is a directory")
          .with_remedy("name the logs in it, as in {}/*.log", shell_quote(path));
    }
    if (length < 0) {
      throw Error("{}", std::strerror(errno));
    }
    return std::string_view(buffer.data(), length);
  });
}

void Explainer::read_text(const std::string& name, std::string_view text) {
  read(name, [&] {
    const std::string_view piece = text.substr(0, k_piece_size);
    text.remove_prefix(piece.size());
    return piece;
  });
}

void Explainer::read(const std::string& name, const Source& source) {
  m_scanner.begin_file(name);
  Cleaner cleaner([&](std::string_view text) {
    m_saw_text = m_saw_text || !trim(text).empty();
    m_scanner.feed(text);
  });
  try {
    if (!decode_log(source, [&](std::string_view text) { cleaner.feed(text); })) {
      m_damaged.push_back({"damaged-log",
                           "Only the part before that was read.",
                           {fmt::format("The gzip data of {} is cut short or damaged.", name)}});
    }
  } catch (const Error& error) {
    throw option_error("cannot read " + shell_quote(name), error);
  }
  cleaner.finish();
  m_scanner.end_file();
}

Report Explainer::report(const Clues& known, const LocalClues& local) const {
  const Sightings& sightings = m_scanner.sightings();
  const std::vector<Suspect> suspects = suspects_in(sightings);
  const auto root_of = [&](const Suspect& suspect) {
    return std::ranges::find_if(suspects, [&](const Suspect& other) {
      return lists(other.cause->explains, *suspect.cause);
    });
  };

  Report report{.notes = m_damaged};
  for (const Suspect& suspect : suspects) {
    const auto& [cause, sighting] = suspect;
    if (const auto root = root_of(suspect); root != suspects.end()) {
      report.notes.push_back({"consequence", fmt::format("This follows from {}.", root->cause->id),
                              sighting->evidence});
    } else if (std::ranges::count(report.findings, cause->id, &Finding::cause) == 0) {
      Clues clues = known;
      clues.add("framework", framework_in(sighting->clues, sightings.clues));
      clues.add(sighting->clues);
      clues.add(sightings.clues);
      report.findings.push_back(advise(*cause, sighting->evidence, std::move(clues), local));
      if (sighting->strength == Strength::symptom) {
        report.notes.push_back(
            {"likely",
             fmt::format("The log shows only a symptom, of which {} is the usual cause.",
                         cause->id),
             sighting->evidence});
      }
    }
  }
  for (const Sighting* sighting = sightings.harmless.data(); const auto& noise : rules().harmless) {
    if (*sighting) {
      report.notes.push_back({noise.id, "Harmless. " + noise.text, sighting->evidence});
    }
    ++sighting;
  }
  return report;
}

}  // namespace gpuseat::diagnose
