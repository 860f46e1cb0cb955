; The only way to write 1022117 as a product of two ascending factors.
(declare-const p (_ BitVec 24))
(declare-const q (_ BitVec 24))
(assert (and (bvult #x000001 p) (bvult p q) (bvult q #x001000)))
(assert (= (bvmul p q) (_ bv1022117 24)))
(check-sat)
(get-value (p q))
