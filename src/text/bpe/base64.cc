#include "text/bpe/base64.h"

#include <openssl/evp.h>

#include "base/ids.h"

namespace lockstep::bpe {

std::string DecodeBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), Count(text));
  // OpenSSL decodes the padding too, as NUL bytes.
  const int padding = (text.ends_with('=') ? 1 : 0) + (text.ends_with("==") ? 1 : 0);
  bytes.resize(size > padding ? size - padding : 0);
  return bytes;
}

}  // namespace lockstep::bpe
