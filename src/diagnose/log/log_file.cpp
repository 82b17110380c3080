#include "diagnose/log/log_file.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "diagnose/pattern.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

// Reads a file in pieces through zlib, which inflates gzip and passes anything else on as it is.
class PieceReader {
public:
  explicit PieceReader(const std::string& path) : m_path(path) {
    const int file = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
    m_file.reset(gzdopen(file, "r"));
    if (!m_file) {
      throw Error("{}", std::strerror(errno)).with_remedy("check its name and permissions");
    }
  }

  // Only the last piece is short, even from a pipe. Empty at the end, and at damaged gzip data.
  std::string_view next() {
    const int length = gzread(m_file.get(), m_buffer.data(), m_buffer.size());
    gzerror(m_file.get(), &m_status);
    if (m_status == Z_ERRNO && errno == EISDIR) {
      throw Error("it is a directory")
          .with_remedy("name the logs in it, as in {}/*.log", shell_quote(m_path));
    }
    if (m_status == Z_ERRNO) {
      throw Error("{}", std::strerror(errno));
    }
    return std::string_view(m_buffer).substr(0, std::max(length, 0));
  }

  bool is_damaged() const { return m_status != Z_OK; }

private:
  std::string m_path;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> m_file{nullptr, gzclose};
  std::string m_buffer = std::string(size_t{64} << 10, '\0');  // small enough to stay in the cache
  int m_status = Z_OK;
};

void refuse_other_compression(std::string_view start) {
  constexpr std::pair<std::string_view, std::string_view> k_formats[] = {
      {"\x28\xb5\x2f\xfd", "zstdcat"},
      {"\xfd\x37\x7a\x58\x5a", "xzcat"},
      {"BZh91AY&SY", "bzcat"},
      {"PK\x03\x04", "unzip -p"}};
  for (const auto& [magic, program] : k_formats) {
    if (start.starts_with(magic)) {
      throw Error("it is compressed, but not by gzip")
          .with_remedy("use '{} LOG | gpuseat explain'", program);
    }
  }
}

// `input` is the first piece, whose byte order mark iconv reads.
void convert_utf16(std::string input, PieceReader& reader, const Sink& sink) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw Error("it is in UTF-16, which this system's iconv cannot convert")
        .with_remedy("save it as UTF-8");
  }
  const std::unique_ptr<void, int (*)(iconv_t)> closer(converter, iconv_close);
  std::string output;
  std::string_view piece;
  do {
    output.resize(2 * input.size());  // two bytes of UTF-16 become at most three
    char* from = input.data();
    char* to = output.data();
    size_t unread = input.size();
    size_t room = output.size();
    while (iconv(converter, &from, &unread, &to, &room) == SIZE_MAX && errno == EILSEQ) {
      from += 2;  // skips half of a surrogate pair that lacks the other half
      unread -= 2;
    }
    sink({output.data(), to});
    // What is unread is the start of a character that ends in the next piece.
    piece = reader.next();
    input.erase(0, input.size() - unread).append(piece);
  } while (!piece.empty());
}

}  // namespace

LogFaults read_log_file(const std::string& path, const Sink& sink) {
  PieceReader reader(path);
  std::string_view piece = reader.next();
  refuse_other_compression(piece);
  LogFaults faults;
  if (piece.starts_with("\xff\xfe") || piece.starts_with("\xfe\xff")) {
    convert_utf16(std::string(piece), reader, sink);
  } else {
    // Every second byte of English text in UTF-16 is zero.
    faults.unmarked_utf16 = Pattern(R"(^\x00?(?:[^\x00]\x00){8})").matches(piece);
    for (; !piece.empty(); piece = reader.next()) {
      sink(piece);
    }
  }
  faults.damaged_gzip = reader.is_damaged();
  return faults;
}

}  // namespace gpuseat::diagnose
