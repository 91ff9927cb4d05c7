-- A subnet's leak_routes is true exactly when it has a row here.
CREATE TABLE subnet_bgp_leak_routes (
    subnet_id VARCHAR(36) NOT NULL PRIMARY KEY REFERENCES subnets (id) ON DELETE CASCADE
);
