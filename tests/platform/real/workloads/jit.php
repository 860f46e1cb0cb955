<?php
// A hot loop for the tracing JIT, and a pattern for PCRE's.
$text = "";
for ($i = 0, $x = 1; $i < 500000; $i++) {
    $x = ($x * 1103515245 + 12345) % 2147483648;
    $text .= chr(97 + ($x >> 16) % 26);
}
echo preg_match_all("/[aeiou]{3}/", $text), " ", hash("sha256", $text), "\n";
