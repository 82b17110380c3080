#include "diagnose/log/decoding.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <string>

#include "util/error.hpp"

namespace gpuseat::diagnose {
namespace {

using namespace std::string_view_literals;

constexpr size_t k_head_size = 64;

// Lets the start of a stream be looked at before it is read, even if a pipe gives it bytewise.
class Peeking {
public:
  explicit Peeking(Source source) : m_source(std::move(source)) {
    while (m_head.size() < k_head_size && !m_ended) {
      const std::string_view piece = m_source();
      m_head += piece;
      m_ended = piece.empty();
    }
  }

  std::string_view head() const { return m_head; }

  std::string_view next() {
    if (!m_started) {
      m_started = true;
      return m_head;
    }
    return m_ended ? "" : m_source();
  }

private:
  Source m_source;
  std::string m_head;
  bool m_started = false;
  bool m_ended = false;
};

class Inflater {
public:
  explicit Inflater(Peeking& input) : m_input(input) {
    constexpr int k_gzip_window = 16 + MAX_WBITS;
    if (inflateInit2(&m_stream, k_gzip_window) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  ~Inflater() { inflateEnd(&m_stream); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  std::string_view next() {
    m_stream.next_out = reinterpret_cast<Bytef*>(m_output.data());
    m_stream.avail_out = m_output.size();
    while (m_stream.avail_out > 0 && !m_stopped) {
      if (m_stream.avail_in == 0 && !m_may_have_more) {
        const std::string_view piece = m_input.next();
        m_stream.next_in = reinterpret_cast<const Bytef*>(piece.data());
        m_stream.avail_in = piece.size();
        if (piece.empty()) {
          m_stopped = true;
          break;
        }
      }
      const int status = inflate(&m_stream, Z_NO_FLUSH);
      m_complete = status == Z_STREAM_END;
      m_may_have_more = m_stream.avail_out == 0 && !m_complete;
      if (m_complete) {
        inflateReset(&m_stream);  // rotated logs are often joined with cat
      } else if (status != Z_OK && status != Z_BUF_ERROR) {
        m_stopped = true;
      }
    }
    return {m_output.data(), m_output.size() - m_stream.avail_out};
  }

  bool complete() const { return m_complete; }

private:
  Peeking& m_input;
  z_stream m_stream{};
  std::string m_output = std::string(size_t{64} << 10, '\0');
  bool m_may_have_more = false;
  bool m_complete = false;
  bool m_stopped = false;
};

void refuse_other_compression(std::string_view head) {
  constexpr std::pair<std::string_view, std::string_view> k_formats[] = {
      {"\x28\xb5\x2f\xfd"sv, "zstdcat"},
      {"\xfd\x37\x7a\x58\x5a"sv, "xzcat"},
      {"BZh91AY&SY"sv, "bzcat"},
      {"PK\x03\x04"sv, "unzip -p"}};
  for (const auto& [magic, program] : k_formats) {
    if (head.starts_with(magic)) {
      throw Error("it is compressed, but not by gzip")
          .with_remedy("use '{} LOG | gpuseat explain'", program);
    }
  }
}

enum class Encoding { bytes, utf16_little, utf16_big };

Encoding guess_encoding(std::string_view head) {
  head = head.substr(0, k_head_size);
  size_t zeros[2] = {};
  for (size_t index = 0; index < head.size(); ++index) {
    zeros[index % 2] += head[index] == '\0' ? 1 : 0;
  }
  // Without a byte order mark, mostly ASCII text shows by where its zeros are.
  const auto is_high_byte = [&](int side) {
    return zeros[side] > head.size() / 4 && zeros[1 - side] < zeros[side] / 4;
  };
  return head.starts_with("\xff\xfe") || is_high_byte(1)   ? Encoding::utf16_little
         : head.starts_with("\xfe\xff") || is_high_byte(0) ? Encoding::utf16_big
                                                           : Encoding::bytes;
}

void convert_utf16(Peeking& input, bool little_endian, const Sink& sink) {
  std::string units;
  std::string text;
  for (std::string_view piece; !(piece = input.next()).empty();) {
    units += piece;
    text.clear();
    for (size_t index = 0; index + 1 < units.size(); index += 2) {
      const auto byte = [&](bool second) {
        return static_cast<unsigned char>(units[index + (second ? 1 : 0)]);
      };
      append_utf8(text, byte(little_endian) << 8 | byte(!little_endian));
    }
    units.erase(0, units.size() / 2 * 2);
    sink(text);
  }
}

void decode_text(Peeking& input, const Sink& sink) {
  if (const Encoding encoding = guess_encoding(input.head()); encoding != Encoding::bytes) {
    convert_utf16(input, encoding == Encoding::utf16_little, sink);
    return;
  }
  for (std::string_view piece; !(piece = input.next()).empty();) {
    sink(piece);
  }
}

}  // namespace

void append_utf8(std::string& text, char16_t unit) {
  if (unit < 0x80) {
    text += static_cast<char>(unit);
  } else if (unit < 0x800) {
    text += {static_cast<char>(0xc0 | unit >> 6), static_cast<char>(0x80 | (unit & 0x3f))};
  } else if (unit >= 0xd800 && unit < 0xe000) {
    text += unit < 0xdc00 ? "\xef\xbf\xbd" : "";
  } else {
    text += {static_cast<char>(0xe0 | unit >> 12), static_cast<char>(0x80 | (unit >> 6 & 0x3f)),
             static_cast<char>(0x80 | (unit & 0x3f))};
  }
}

bool decode_log(const Source& source, const Sink& sink) {
  Peeking input(source);
  refuse_other_compression(input.head());
  if (!input.head().starts_with("\x1f\x8b")) {
    decode_text(input, sink);
    return true;
  }
  Inflater inflater(input);
  Peeking inflated([&] { return inflater.next(); });
  decode_text(inflated, sink);
  return inflater.complete();
}

}  // namespace gpuseat::diagnose
