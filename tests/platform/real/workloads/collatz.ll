; The total number of Collatz steps from each number below 100,000, printed digit by digit.
declare i32 @putchar(i32)

define i64 @steps(i64 %n) {
  %done = icmp ule i64 %n, 1
  br i1 %done, label %end, label %more
more:
  %odd = trunc i64 %n to i1
  %half = lshr i64 %n, 1
  %triple = mul i64 %n, 3
  %up = add i64 %triple, 1
  %next = select i1 %odd, i64 %up, i64 %half
  %rest = call i64 @steps(i64 %next)
  %all = add i64 %rest, 1
  ret i64 %all
end:
  ret i64 0
}

define i32 @main() {
start:
  br label %sum
sum:
  %n = phi i64 [ 1, %start ], [ %n1, %sum ]
  %total = phi i64 [ 0, %start ], [ %total1, %sum ]
  %steps = call i64 @steps(i64 %n)
  %total1 = add i64 %total, %steps
  %n1 = add i64 %n, 1
  %again = icmp ult i64 %n1, 100000
  br i1 %again, label %sum, label %print
print:
  %left = phi i64 [ %total1, %sum ], [ %left1, %print ]
  %digit = urem i64 %left, 10
  %narrow = trunc i64 %digit to i32
  %char = add i32 %narrow, 48
  call i32 @putchar(i32 %char)
  %left1 = udiv i64 %left, 10
  %digits = icmp ne i64 %left1, 0
  br i1 %digits, label %print, label %end
end:
  ret i32 0
}
