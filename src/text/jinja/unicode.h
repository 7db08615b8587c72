#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Python's view of UTF-8 text: a character is a code point. Malformed text is safe to pass.
namespace lockstep::jinja {

// Remove and return one character of `text`, which must not be empty.
std::string_view PopFront(std::string_view& text);
std::string_view PopBack(std::string_view& text);

char32_t Decode(std::string_view character);
std::string Encode(char32_t code);

std::size_t CountChars(std::string_view text);

// Where character `index` starts, or the size of `text` if it has no such character.
std::size_t CharOffset(std::string_view text, std::size_t index);

bool IsSpace(char32_t code);
bool IsLineBreak(char32_t code);
bool IsPrintable(char32_t code);
bool IsLetter(char32_t code);
bool IsNumeric(char32_t code);
bool IsDecimal(char32_t code);
bool IsUpper(char32_t code);
bool IsLower(char32_t code);

std::string_view StripLeft(std::string_view text);
std::string_view StripRight(std::string_view text);

// Named for the methods of Python's str.
enum class Case { kLower, kUpper, kCapitalize, kTitle };
std::string ChangeCase(std::string_view text, Case target);

}  // namespace lockstep::jinja
