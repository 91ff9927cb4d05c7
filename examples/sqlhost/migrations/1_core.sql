CREATE TABLE networks (
    id           VARCHAR(36) NOT NULL PRIMARY KEY,
    network_type TEXT NOT NULL
);

CREATE TABLE subnets (
    id         VARCHAR(36) NOT NULL PRIMARY KEY,
    network_id VARCHAR(36) NOT NULL REFERENCES networks (id) ON DELETE CASCADE,
    cidr       TEXT NOT NULL
);
CREATE INDEX subnets_by_network ON subnets (network_id);

CREATE TABLE routers (
    id VARCHAR(36) NOT NULL PRIMARY KEY
);

-- router_id does not cascade, so a router cannot go and leave its subnets flagged.
CREATE TABLE router_interfaces (
    subnet_id VARCHAR(36) NOT NULL PRIMARY KEY REFERENCES subnets (id) ON DELETE CASCADE,
    router_id VARCHAR(36) NOT NULL REFERENCES routers (id)
);

CREATE TABLE router_gateways (
    address   TEXT NOT NULL PRIMARY KEY,
    router_id VARCHAR(36) NOT NULL REFERENCES routers (id) ON DELETE CASCADE
);
CREATE INDEX gateways_by_router ON router_gateways (router_id);
