#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace gpuseat {

// The users who may have had a hand in code that gpuseat loads or runs. A group that may write to
// a directory was chosen by its owner, and so counts as that owner.
class Trust {
public:
  // Root and this user.
  Trust();

  // Also whoever could have replaced `program`, which the user chose to run: the owners along its
  // path, and everybody if its directory is open to them, as on a Windows drive.
  explicit Trust(const std::string& program);

  // The first part of the absolute `path` that somebody else could have made, if there is one.
  // Parts that are missing do not count, nor do those of `checked`, a directory above it.
  std::optional<std::string> foreign_part(const std::string& path,
                                          std::string_view checked = "") const;

private:
  std::vector<uid_t> m_owners;
  std::string m_program;
  bool m_is_for_everybody = false;
};

// Makes `name` under gpuseat's directory in the user's cache, and gives its path. Nothing if there
// is no cache, or if another user could change what is kept there.
std::optional<std::string> private_cache(const std::string& name);

}  // namespace gpuseat
